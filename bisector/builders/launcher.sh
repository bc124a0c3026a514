# Compile through ccache, which must never hold an object with an input that it cannot see.
#
# ccache.py installs this script under three kinds of name, and sets its variables:
# - `ccache`, for CMake and for projects that look for ccache themselves
# - each compiler's, for a build command. A first line then puts the real compiler first in "$@"
# - `bisector-compile`, which ccache puts in front of the compiler when it has no object
#
# A command line that it does not understand goes to the compiler as it is.

# Whether an option names a file of the revision, such as a plugin, specs or a sanitizer's list.
names_a_file() {
  rest=$1,
  while [ -n "$rest" ]; do
    word=${rest%%[=,@]*}
    rest=${rest#*[=,@]}
    case $word in
      "$BISECTOR_WORKSPACE"/* | [!/]*) [ -f "$word" ] && return 0 ;;
    esac
  done
  return 1
}

read_options() {
  compiles='' units=0 unit='' object='' depfile='' hidden='' optimises_at_link='' previous=''
  shift
  for option; do
    case $previous in
      -o | --output) object=$option ;;
      -MF) depfile=$option ;;
      -MT | -MQ | -include | -imacros) ;;
      *)
        case $option in
          -c) compiles=yes ;;
          -E | -M | -MM | -S | -) return 1 ;;
          -flto*) optimises_at_link=yes ;;
          -Wp,-M*D,*) depfile=${option#*D,} ;;
          @* | -B* | -fplugin* | -fpass-plugin* | -f*module*) hidden=$option ;;
          -fprofile*-use* | -fauto-profile* | -fbranch-probabilities) hidden=$option ;;
          -D* | -I* | -o* | --output=* | -MF*) ;;
          -*) ! names_a_file "$option" || hidden=$option ;;
          *.c | *.cc | *.cpp | *.cxx | *.c++ | *.C | *.m | *.mm | *.cu)
            unit=$option units=$((units + 1))
            ;;
          *)
            if [ "$previous" = -c ]; then
              unit=$option units=$((units + 1))
            elif names_a_file "$option"; then
              hidden=$option
            fi
            ;;
        esac
        ;;
    esac
    previous=$option
  done
  [ -n "$compiles" ] && [ $units = 1 ] && [ -f "$unit" ]
}

# Print the unit as the compiler proper sees it, and write no file.
preprocessed() {
  skips=
  for option; do
    shift
    case $skips$option in
      -o | --output | -MF | -MT | -MQ) skips=yes ;;
      yes* | -o* | --output=* | -M* | -Wp,-M*) skips= ;;
      *) set -- "$@" "$option" ;;
    esac
  done
  "$@" -E -P 2>/dev/null
}

# Whether the preprocessed unit matches a pattern. One that cannot be preprocessed may.
may_hold() {
  syntax=$1 pattern=$2
  shift 2
  { preprocessed "$@" || echo no_code_to_read; } |
    LC_ALL=C grep -aq "$syntax" -e "$pattern" -e no_code_to_read
}

# The assembler lists its input, the source's name, and each file of `.include` and `.incbin`.
# `read` undoes the escapes of that list.
assembler_read_a_file() {
  read _ first second more 2>/dev/null <"$1" || return 0
  for file in "$first" "$second"; do
    case $file in
      "${unit##*/}") ;;
      *\$*) return 0 ;;
      *) [ -e "$file" ] && return 0 ;;
    esac
  done
  [ -n "$more" ]
}

# Compile for ccache. If the assembler read a file, fail, so that the object is not stored. As no
# such object is ever stored, a hit needs no check.
compile() {
  read_options "$@" || unit=
  compiler=$1 notes=$BISECTOR_NOTES/$$
  shift
  if [ -n "$BISECTOR_LISTS_UNITS" ]; then
    # With DEPENDENCIES_OUTPUT, GCC would pass over a missing <header>.
    export SUNPRO_DEPENDENCIES="$notes.d"
    export CC_PRINT_HEADERS=1 CC_PRINT_HEADERS_FILE="$notes.d" # Clang
  fi
  # GCC would pass the option on to the link, and Clang's own assembler lacks it.
  if [ -z "$optimises_at_link" ] &&
    "$compiler" -c -x assembler /dev/null -o "$notes.o" -Xassembler --MD -Xassembler /dev/null 2>/dev/null; then
    "$compiler" -Xassembler --MD -Xassembler "$notes.as" "$@" || exit
    assembler_read_a_file "$notes.as"
  else
    "$compiler" "$@" || exit
    may_hold -E '\.inc((lude|bin)\b *([^ (]|$)|[a-z]*")' "$compiler" "$@"
  fi
  read_a_file=$?
  if [ -n "$BISECTOR_LISTS_UNITS" ]; then
    { printf '%s\n' "$PWD" "$unit"; times; cat "$notes.d" "${depfile:-/dev/null}"; } >"$notes.unit" 2>/dev/null
  fi
  [ $read_a_file != 0 ] || { : >"$CCACHE_STATSLOG.unstored"; exit 1; }
  exit 0
}

note_past_the_cache() {
  : >"$BISECTOR_UNSEEN_MARK"
  printf '# %s\npast the cache: %s\n' "$unit" "$1" >>"$CCACHE_STATSLOG"
}

here=${0%/*}
case ${0##*/} in
  bisector-compile) compile "$@" ;;
  ccache)
    while [ "${1##*/}" = ccache ]; do shift; done
    case $1 in
      "" | -*) exec "${BISECTOR_CCACHE:-ccache-is-not-set-up}" "$@" ;;
      */*) found=$1 ;;
      *) found=$(command -v "$1") ;;
    esac
    [ "${found%/*}" != "$here" ] || exec "$@"
    ;;
esac

[ -z "$BISECTOR_COMPILES" ] || printf ' %s\n' "$*" >>"$BISECTOR_COMPILES"
[ -z "$DEPENDENCIES_OUTPUT$SUNPRO_DEPENDENCIES" ] || exec "$@" # ccache would drop these.
[ -n "$BISECTOR_CCACHE" ] && read_options "$@" || exec "$@"

if [ -n "$hidden" ]; then
  note_past_the_cache "the option $hidden may bring in a file that ccache does not see"
  exec "$@"
fi
declared=$BISECTOR_NOTES/objects-with-declared-inputs
if [ -s "$declared" ] && grep -qsxF -e "$object" "$declared"; then
  note_past_the_cache "they depend on more than they include, as with a precompiled header"
  exec "$@"
fi

# Only an object without its path can serve a machine whose workspace lies elsewhere.
if [ -n "$CCACHE_REMOTE_STORAGE" ] && [ -z "$CCACHE_BASEDIR" ]; then
  may_hold -F "$BISECTOR_WORKSPACE
__builtin_FILE
__builtin_source_location" "$@" || export CCACHE_BASEDIR="$BISECTOR_WORKSPACE"
fi

counts=$CCACHE_STATSLOG.$$
: >"$counts"
(
  # Whatever calls ccache without this script gets no hits, and stores its objects apart.
  unset CCACHE_RECACHE
  export CCACHE_EXTRAFILES="$here/bisector-compile${CCACHE_EXTRAFILES:+:$CCACHE_EXTRAFILES}"
  export CCACHE_PREFIX="bisector-compile $CCACHE_PREFIX" PATH="$PATH:$here"
  CCACHE_STATSLOG=$counts exec "$BISECTOR_CCACHE" "$@"
)
status=$?
if [ -e "$counts.unstored" ]; then
  rm -f "$counts.unstored"
  note_past_the_cache "the assembler reads a file for them, with .include or .incbin"
  [ -s "$object" ] || exec "$@"
  exit 0
fi
# Starting `cat` and `rm` would cost half as much as a hit. The file goes with the build's notes.
record=
while IFS= read -r row; do
  record="${record:+$record
}$row"
done <"$counts"
[ -z "$record" ] || printf '%s\n' "$record" >>"$CCACHE_STATSLOG"
exit $status
