import shutil
import subprocess

import pytest

from bisector.diagnosis.failures import summarize_line
from bisector.diagnosis.frames import Frame, function_name, stack_frames
from bisector.diagnosis.hints import crash_hints
from bisector.diagnosis.symptoms import symptoms

RUN = "app::Pool::Run"
PROGRAM = """
#include <execinfo.h>
namespace app { template <class T> struct Pool { T Run(bool trace) {
  void* frames[9];
  if (trace) backtrace_symbols_fd(frames, backtrace(frames, 9), 2);
  T* items = new T[2];
  delete[] items;
  return items[1];
} }; }
int main(int count, char**) { return app::Pool<int>().Run(count > 1); }
"""


@pytest.mark.skipif(not shutil.which("g++"), reason="g++ is absent")
@pytest.mark.parametrize(
    ("option", "words", "summary"),
    [
        ("-rdynamic", ["trace"], ""),
        ("-fsanitize=address", [], "AddressSanitizer: heap-use-after-free"),
    ],
)
def test_a_real_crash(tmp_path, option, words, summary):
    (tmp_path / "pool.cc").write_text(PROGRAM)
    subprocess.run(["g++", "-g", option, "pool.cc"], cwd=tmp_path, check=True)
    log = subprocess.run([tmp_path / "a.out", *words], capture_output=True, text=True).stderr
    assert crash_hints(log).functions == [RUN]
    assert (summarize_line(log) if symptoms(log) else "") == summary


@pytest.mark.parametrize(
    ("text", "file", "library"),
    [
        ("/opt/libapp.so(_ZN3app4PoolIiE3RunEc+0x39)[0x55b4f5]", "", "/opt/libapp.so"),
        ("  [bt] (3) libapp.so(app::Pool<int>::Run(char) const+0x2f) [0x7f3f]", "", "libapp.so"),
        ("[bt] (4) 4   libapp.so  0x00010 app::Pool<int>::Run(char) + 48", "", "libapp.so"),
        (
            "4   libapp.dylib\t0x00010 _ZN3app4PoolIiE3RunEc + 48 (pool.cc:5)",
            "pool.cc",
            "libapp.dylib",
        ),
        ("#6  0x05 in app::Pool<int>::Run (this=0x7f, c=97 'a') at pool.cc:5", "pool.cc", ""),
        ("#0  app::Pool<int>::Run (this=0x7f)\n    at src/pool.cc:5", "src/pool.cc", ""),
        ("#2  0x05 in app::Pool<int>::Run(char) () from /opt/libapp.so", "", "/opt/libapp.so"),
        ("    #0 0x55f6 in app::Pool<int>::Run(char) /src/pool.cc:5:12", "/src/pool.cc", ""),
        (
            "  * frame #0: 0x01 libapp.so`app::Pool<int>::Run(c=1) at pool.cc:5:3",
            "pool.cc",
            "libapp.so",
        ),
        ("==53==    at 0x1092FD: app::Pool<int>::Run(char) (pool.cc:5)", "pool.cc", ""),
        (
            "\x1b[1m#1\x1b[m  0x05 in \x1b[33mapp::Pool<int>::Run\x1b[m () at pool.cc:5",
            "pool.cc",
            "",
        ),
    ],
)
def test_each_form_of_frame(text, file, library):
    assert stack_frames(text) == [Frame(RUN, file, library)]


@pytest.mark.parametrize(
    "symbol",
    [
        "void app::Pool<std::vector<int> >::Run(int) const",
        "app::Pool::Run(int)::{lambda()#1}::operator()() const",
        "app::(anonymous namespace)::Pool::Run[abi:cxx11]()",
        "_ZN3app4Pool3RunEv.isra.0",
        "_ZN3app4Pool3RunlsIcEEvT_",
        "_ZN3app4Pool3RunERKSt6vec",
    ],
)
def test_function_names(symbol):
    assert function_name(symbol) == RUN


def test_a_traceback_is_read_innermost_first():
    log = (
        'Traceback (most recent call last):\n  File "app/cli.py", line 3, in outer\n    inner()\n'
        '  File "app/pool.py", line 9, in inner\n    raise KeyError(12)\nKeyError: 12\n'
    )
    assert crash_hints(log).model_dump() == {
        "files": ["app/pool.py", "app/cli.py"],
        "functions": ["inner", "outer"],
        "paths": [],
        "versions": [],
    }
    assert summarize_line(log) == "KeyError: N"


@pytest.mark.parametrize(
    ("log", "summary"),
    [
        (
            "error: retrying\nfree(): invalid pointer: 0x7f00 ***\nAborted",
            "free(): invalid pointer",
        ),
        ("terminate called after throwing an instance of 'E'\n  what():  size 12", "size N"),
        ("[18:21:33] a.cc:7: Check failed: ok()\nSegmentation fault: 11", "Check failed: ok()"),
        ("==53== Invalid read of size 4", "Invalid read of size N"),
        ("all is well", ""),
    ],
)
def test_the_summary_is_the_most_telling_line(log, summary):
    assert (summarize_line(log) if symptoms(log) else "") == summary
