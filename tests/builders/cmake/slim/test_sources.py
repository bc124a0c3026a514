"""Guessing from a source file's text what it defines, checked against the compiler's symbols."""

import subprocess

from bisector.builders.cmake.source_text import SourceIndex

HEADER = """
#define REGISTER(type) int type::manager = 1
namespace net {
struct Graph { Graph(); virtual ~Graph(); int size() const; bool operator<(int) const; };
struct Param { static int manager; };
template <class T> int create(T);
extern int table[], counter;
int run(int), run(Graph*);
}
extern "C" int plain();
int puts(const char*);
"""
DEFINITIONS = {
    "graph.cc": "namespace net {\nGraph::Graph() {}\nGraph::~Graph() {}\n}",
    "size.cc": "int net::Graph::size() const {\n  return 0;\n}",
    "less.cc": "bool net::Graph::operator<(int) const { return 0; }",
    "param.cc": "namespace net {\nREGISTER(Param);\n}",
    "create.cc": "namespace net {\n  template <>\n  int create<int>(int) { return 0; }\n}",
    "table.cc": "namespace net {\nint table[] = {1, 2};\n}",
    "counter.cc": "namespace net {\n// run() {\nint counter = 3;\n}",
    "run.cc": "namespace net {\nint run(Graph* graph)\n{\n  return 0;\n}\n}",
    "plain.cc": '__attribute__((used)) int plain() { if (puts("run() {")) { return 1; } throw; }',
}
USER = """
int use() {
  net::Graph graph;
  return graph.size() + (graph < 1) + net::Param::manager + net::create(1) + net::table[0] +
         net::counter + net::run(&graph) + plain() + puts("");
}
"""


def test_every_kind_of_definition_is_found_and_a_librarys_symbol_is_not(tmp_path):
    (tmp_path / "net.h").write_text(HEADER)
    for name, text in (DEFINITIONS | {"user.cc": USER}).items():
        (tmp_path / name).write_text(f'#include "net.h"\n{text}\n')
    subprocess.run(["c++", "-c", "user.cc", *DEFINITIONS], cwd=tmp_path, check=True)

    def symbols(source, option):
        argv = ["nm", "-P", option, source.replace(".cc", ".o")]
        rows = subprocess.check_output(argv, cwd=tmp_path, text=True).splitlines()
        return {row.split()[0] for row in rows}

    index, used = SourceIndex(tmp_path, [*DEFINITIONS, "user.cc"]), symbols("user.cc", "-u")
    for file in DEFINITIONS:
        wanted = used & symbols(file, "--defined-only")
        used -= wanted
        assert wanted
        for symbol in wanted:
            assert file in index.guess_definers(symbol, is_missed=False), symbol
    assert "_Z4putsPKc" in used
    assert [file for symbol in used for file in index.guess_definers(symbol, is_missed=False)] == []


def test_facts_in_a_failure_point_at_files_that_its_rare_words_do_not(tmp_path):
    files = {
        "main.cc": "int main() { return 0; }",
        "base.cc": "namespace a {\n  Base::~Base() = default;\n}",
        "concat.cc": 'NNVM_REGISTER_OP(Concat)\n.add_alias("concat")\n.describe("joins two");',
        "other.cc": '// The main Operator is registered.\nint f() { return Get("Concat"); }',
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    index = SourceIndex(tmp_path, files)

    assert index.defining_missed("mold: error: undefined symbol: main") == {"main.cc"}
    assert index.guess_definers("_ZN1a4BaseD2Ev", is_missed=False) == ["base.cc"]
    for said, name in [("Operator Concat is not registered", "Concat"), ("no 'concat'", "concat")]:
        assert index.registering([said], files) == {name: {"concat.cc"}}
