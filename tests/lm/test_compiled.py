import numba
import pytest
from numba.core import caching

from fewhours.lm.compiled import compile_entry_point


@pytest.mark.parametrize("is_cache_writable", [True, False])
def test_function_runs_with_read_only_installation_and_home(is_cache_writable, monkeypatch, tmp_path):
    def add_one(value):
        return value + 1

    def create_directory(locator):
        if not (is_cache_writable and locator.get_cache_path().startswith(str(tmp_path))):
            raise PermissionError
        create_real_directory(locator)

    create_real_directory = caching._CacheLocator.ensure_cache_path
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", create_directory)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("FEWHOURS_CACHE", str(tmp_path))
    assert compile_entry_point(add_one)(1) == 2
    assert any(tmp_path.rglob("*.nbc")) == is_cache_writable
