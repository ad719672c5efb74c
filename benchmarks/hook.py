"""Whole `otari hook` processes, from a wheel installed in a fresh environment, beside `python -c pass`."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .timing import duration, report, report_within
from .workloads import NO_DATA, PUBLIC_DATA

_PROJECT = Path(__file__).resolve().parents[1]
_RUNS = 200


class Scratch:
    """An installed wheel, a home folder and a repository with the 38-gate policy, all in one temporary folder."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.repository, self.bin = folder, folder / "repository", folder / "venv" / "bin"
        shutil.copytree(_PROJECT, folder / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        subprocess.run([self.bin / "pip", "install", folder / "source"], check=True, capture_output=True)
        shutil.copytree(PUBLIC_DATA / "otari-repo", self.repository, copy_function=shutil.copyfile)
        for path in [self.repository, *self.repository.rglob("*/")]:
            path.chmod(0o755)
        # Only Git is on the path, so no real judge program can be found.
        (folder / "path").mkdir()
        (folder / "path" / "git").symlink_to(shutil.which("git") or "git")
        self.env = {"HOME": str(folder / "home"), "PATH": str(folder / "path"), "OTARI_HOOK_JUDGE_DRY_RUN": "1"}
        identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.invalid"]
        for arguments in (["init"], ["add", "-A"], [*identity, "commit", "-m", "Start"]):
            subprocess.run(["git", *arguments], cwd=self.repository, env=self.env, check=True, capture_output=True)

    def run(self, command: list[str | Path], payload: dict[str, object]) -> tuple[float, int, str]:
        """Seconds, the exit code and standard error."""
        data = json.dumps({"session_id": "bench", "cwd": str(self.repository), **payload}).encode()
        start = time.perf_counter()
        done = subprocess.run(command, input=data, cwd=self.repository, env=self.env, capture_output=True)
        return time.perf_counter() - start, done.returncode, done.stderr.decode()


def tool_calls(scratch: Scratch) -> None:
    calls = {
        "An edit": ("Edit", {"file_path": str(scratch.repository / "src/gateway/app.py")}, 0),
        "A read": ("Read", {"file_path": str(scratch.repository / "README.md")}, 0),
        "A command": ("Bash", {"command": "ls -la src"}, 0),
        "A command that needs the shell reader": ("Bash", {"command": "git status && cat notes.md | head -5"}, 0),
        "A command that is refused": ("Bash", {"command": "cd web && sudo npm install left-pad"}, 2),
    }
    for work, (tool, arguments, expected) in calls.items():
        payload = {"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": arguments}
        ours, bare = [], []
        for _ in range(_RUNS):
            seconds, code, said = scratch.run([scratch.bin / "otari", "hook"], payload)
            assert code == expected and bool(said) == bool(code), said
            ours.append(seconds)
            bare.append(scratch.run([scratch.bin / "python", "-c", "pass"], payload)[0])
        report_within(f"{work}, policy cached", statistics.median(ours), statistics.median(bare), 3)


def stop(scratch: Scratch, paths: int, megabytes: int) -> tuple[float, float]:
    """Seconds, and megabytes at the peak."""
    for number in range(paths):
        path = scratch.repository / f"src/gateway/made/{number // 500}/module_{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("VALUE = 1\n")
    (scratch.repository / "CHANGELOG.md").write_text("By hand.\n")
    transcript = scratch.folder / "transcript.jsonl"
    with transcript.open("w") as file:
        while (at := file.tell()) < megabytes * 1_000_000:
            use = {"type": "tool_use", "id": f"t{at}", "name": "Bash", "input": {"command": f"make docs PAGE={at}"}}
            result = {"type": "tool_result", "tool_use_id": f"t{at}", "content": "a line of output\n" * 80}
            for kind, block in (("assistant", use), ("user", result)):
                print(json.dumps({"type": kind, "message": {"content": [block]}}), file=file)
    # A go-between reports the peak, since a child of this process would start with this process's own.
    measure = (
        "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr); sys.exit(code)"
    )
    command = [scratch.bin / "python", "-c", measure, scratch.bin / "otari", "hook"]
    payload = {"hook_event_name": "Stop", "transcript_path": str(transcript)}
    seconds, code, said = min(scratch.run(command, payload) for _ in range(3))
    assert code == 2 and "no-hand-edited-changelog" in said and "run `make lint`" in said, said
    return seconds, int(said.split()[-1]) / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    if not (PUBLIC_DATA / "otari-repo").exists() or os.name != "posix":
        return report("The hook", NO_DATA)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Scratch(Path(folder))
        tool_calls(scratch)
        small, _ = stop(scratch, 5_000, 10)
        seconds, peak = stop(scratch, 50_000, 100)
        figures = f"{duration(seconds)}, {peak:.0f} MB, gates enforced"
        report("Stop: 50,000 paths and a 100 MB transcript", figures, peak < 300, "under 300 MB")
        return report_within("The same, against a tenth of both", seconds, small, 10)
