import pytest


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    monkeypatch.setattr("mlgauntlet.report.page.write_page", lambda folder: None)
