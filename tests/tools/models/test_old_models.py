"""Models that TensorFlow 2.8.4 wrote get the right verdict, and their upgrades compute what they did."""

import json
import shutil

import pytest
import recorded
from helpers import child

import dynops

pytestmark = pytest.mark.thorough

MODELS = recorded.lines("models")
OPTIONS = {"GPU": "clear_devices", "add_slot": "drop_optimizer"}  # for the repairs that take something away


def run_copies():
    import json
    import pathlib
    import sys

    sys.modules["dynops"] = None
    from tools.models.loading import assert_runs

    for path, *rest in json.loads(pathlib.Path(sys.argv[1]).read_text()):
        assert_runs(pathlib.Path(path), *rest)


def contents(path):
    return {file: file.read_bytes() for file in [path, *path.rglob("*")] if file.is_file()}


def assert_verdict(model, path):
    try:
        report = dynops.check_model(path)
        is_ok, text = report.ok, " ".join([str(report), *(problem.detail for problem in report.problems)])
    except dynops.ModelError as error:
        assert model["is_damaged"]
        is_ok, text = False, str(error)
    assert is_ok in model["runs"].values()  # where the loaders disagree, either verdict is true of one
    if not all(model["runs"].values()):
        text = " ".join(text.replace(str(path.parent), "").lower().split())
        assert any(word.lower() in text for word in model["words"]), text


def upgraded(model, source, copy):
    """Returns the loaders by which the copy must run: none, if the upgrade is rightly refused."""
    try:
        dynops.upgrade_model(source, copy, **{OPTIONS[word]: True for word in model["words"] if word in OPTIONS})
    except dynops.ModelError:
        assert not model["must_upgrade"] and not copy.exists()
        return []
    if model["form"] == "serving":
        assert {version.name for version in copy.iterdir()} == {version.name for version in source.iterdir()}
    report = dynops.check_model(copy)
    assert report.ok or not model["must_upgrade"]
    stopped = {loader for fault in report.problems for loader in fault.loaders}
    loaders = [loader for loader, ran in model["runs"].items() if ran or loader not in stopped]
    assert loaders
    return loaders


def upgrade_all(folder):
    jobs = []
    for number, model in enumerate(MODELS):
        # The name of a model would give its fault away.
        stored = recorded.DATA / "models" / model["path"]
        source, copy = (folder / f"{age}{number}{''.join(stored.suffixes)}" for age in ("old", "new"))
        (shutil.copytree if stored.is_dir() else shutil.copyfile)(stored, source)
        print(model["path"], flush=True)
        before = contents(source)
        assert_verdict(model, source)
        jobs += [(str(copy), model["form"], loader, model["calls"]) for loader in upgraded(model, source, copy)]
        assert contents(source) == before
        source.rename(source.with_name(f"gone{number}"))  # a copy must not need it
    (folder / "jobs.json").write_text(json.dumps(jobs))


@pytest.mark.parametrize("onednn", [True, False])
def test_verdicts_and_upgrades(onednn, tmp_path):
    def program():
        import pathlib
        import sys

        from tools.models.test_old_models import upgrade_all

        upgrade_all(pathlib.Path(sys.argv[1]))

    child(program, tmp_path, onednn=onednn)
    assert len(json.loads((tmp_path / "jobs.json").read_text())) > len(MODELS)
    child(run_copies, tmp_path / "jobs.json", onednn=onednn)
