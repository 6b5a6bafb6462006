"""The training loop, its objectives, and the recipes that configure them."""
