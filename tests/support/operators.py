"""A C library of operators that register themselves, and a program that calls them by name."""

from bisector.store.cache import Cache
from bisector.store.database import Database
from tests.support.history import History
from tests.support.running import Recorder, investigate

SIGNATURE = "wrong result"
NAMES = ["add", "conv", "pool", "relu", "sort", "tile"]
SHARED = """
file(GLOB sources lib/*.c)
add_library(ops SHARED ${sources})
add_executable(app main.c)
target_link_libraries(app ops)
"""
_REGISTRY = """
int strcmp(const char*, const char*), printf(const char*, ...);
void exit(int);
static struct { const char* name; int (*run)(void); } table[32];
static int size;
void enrol(const char* name, int (*run)(void)) { table[size].name = name; table[size++].run = run; }
int try_call(const char* name, int otherwise) {
  for (int i = 0; i < size; ++i) if (!strcmp(table[i].name, name)) return table[i].run();
  return otherwise;
}
int call(const char* name) {
  int result = try_call(name, -1);
  if (result < 0) printf("Unknown: %s\\n", name), exit(2);
  return result;
}
"""
_MAIN = f"""
int call(const char*), puts(const char*);
int main(int count, char** words) {{
  while (--count) if (call(words[count])) return puts("{SIGNATURE}"), 1;
  return 0;
}}
"""


def operator(name, result="0", before=""):
    """Any result but 0 is the bug."""
    source = f"""
void enrol(const char*, int (*)(void));
int call(const char*), try_call(const char*, int);
{before}
int {name}_run(void) {{ return {result}; }}
__attribute__((constructor)) static void start(void) {{ enrol("{name}", {name}_run); }}
"""
    return {f"lib/{name}.c": source}


def cmake_lists(targets):
    # Saying that the compiler works spares each clean build CMake's trial compiles.
    head = "cmake_minimum_required(VERSION 3.21)\nset(CMAKE_C_COMPILER_FORCED ON)\nproject(ops C)\n"
    return {"CMakeLists.txt": head + targets}


def paths(*names):
    return {f"lib/{name}.c" for name in names}


class Library(History):
    def __init__(self, home, targets=SHARED, files=None):
        super().__init__(home / "library")
        self.home = home
        start = {"lib/registry.c": _REGISTRY, "main.c": _MAIN, **cmake_lists(targets)}
        for name in NAMES:
            start |= operator(name)
        self.first = self.commit("Start", start | (files or {}))

    def change(self, files):
        return self.commit("Change", files)

    def bisect(self, *names, signatures=(SIGNATURE,), command=None, slim=True, **tables):
        """The first finding. `result` and `said` hold the rest."""
        self.said = (progress := Recorder()).lines
        self.result = investigate(
            self.home,
            self,
            tables.pop("good", self.first),
            self.heads["main"],
            command or ["$BISECTOR_BUILD/app", *names],
            progress=progress,
            repro={"signatures": list(signatures)},
            build={"slim": slim, **tables.pop("build", {})},
            **tables,
        ).model_copy()
        return self.result.findings[0]

    def excluded(self):
        """The repository's stored list."""
        with Database(Cache(self.home / "cache")) as database:
            names = database.names("exclusions")
            return set(database.get("exclusions", min(names, key=len))) if names else set()

    def went_whole(self):
        return any("all other files" in line for line in self.said)

    def searched_whole(self):
        return {r.revision for r in self.result.evidence if not (r.slim or r.verification)}
