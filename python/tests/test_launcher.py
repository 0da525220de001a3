"""`muster run` with Python programs."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ranks import PROGRAMS, free_port, muster, torchrun


def test_the_first_example_of_the_manual_runs_under_both_launchers(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/python.md").read_text()
    (program := tmp_path / "hello.py").write_text(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    for output in muster("run", "-n", 2, program), torchrun(2, program):
        assert output.count("tensor([3., 3.])") == 2, output


def test_arguments_jvm_options_and_traces(tmp_path):
    trace, note = tmp_path / "trace.json", 'it\'s "$HOME" \\'
    output = muster("run", "-n", 2, f"-J-Dnote={note}", "--trace", trace, PROGRAMS / "adds_two.py", "-n", "a b")
    assert output.count(f"Python has 4.0 ['-n', 'a b'] {note}") == 2, output
    events = json.loads(trace.read_text())
    events = events["traceEvents"] if isinstance(events, dict) else events
    assert len({event["pid"] for event in events if event["name"].startswith("allReduce")}) == 2


def test_python_and_java_ranks_are_in_one_group():
    job = ["run", "-n", 1, "--nnodes", 2, "--rendezvous", f"tcp://127.0.0.1:{free_port()}"]
    with ThreadPoolExecutor() as pool:
        java = pool.submit(muster, *job, "--node-rank", 0, PROGRAMS / "AddsOne.java", MUSTER_SECRET="a test")
        assert "Python has 3.0" in muster(*job, "--node-rank", 1, PROGRAMS / "adds_two.py", MUSTER_SECRET="a test")
        assert "Java has 3.0" in java.result()


def test_a_missing_program_or_interpreter_is_named():
    assert "There is no source file" in muster("run", "-n", 1, "absent.py", status=2)
    assert "Set MUSTER_PYTHON" in muster("run", "-n", 1, PROGRAMS / "adds_two.py", status=2, MUSTER_PYTHON="absent")
