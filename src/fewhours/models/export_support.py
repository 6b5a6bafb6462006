"""The error for a model component that an export target cannot represent."""

from collections.abc import Mapping

from fewhours.errors import UserError


def reject_components(components: Mapping[str, object], remedy: str, parameter: str = "to") -> None:
    """Raise `UserError` that names each key of `components` whose value is true."""
    if present := [name for name, is_present in components.items() if is_present]:
        raise UserError(
            f"the export target cannot represent {'; '.join(present)}. {remedy}",
            code="unsupported_export_component",
            parameter=parameter,
        )
