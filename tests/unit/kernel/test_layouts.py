"""Reading structures from an object, and telling whether a patch may have changed one."""

import pytest

from kbench.kernel import layouts, source_diff
from kbench.kernel.built_source import BuiltSource
from running import command

SOURCE = """\
typedef struct { int counter; } atomic_t;
struct inner { char tag; atomic_t genid; };
struct hop { long words[5]; };
struct outer {
	long first;
	struct inner ipv4;
	union { short port; int both[2]; };
	unsigned int low:3, high:13;
	const struct outer *next;
	struct hop hops[];
} used;
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    (source := tmp_path_factory.mktemp("layouts") / "one.c").write_text(SOURCE)
    command("gcc", "-g", "-c", source, "-o", source.with_suffix(".o"))
    return {layout.name: layout for layout in layouts.read(source.with_suffix(".o"))}


def test_a_structure_has_the_fields_of_those_in_it(found):
    outer = found["outer"]
    assert (outer.size, outer.embedded, outer.element_size) == (40, (("inner", 8),), 40)
    paths = [outer.field_at(offset).path for offset in (0, 8, 13, 16, 20, 24, 25, 39)]
    assert paths == ["first", "ipv4.tag", "ipv4.genid", "port", "both", "low", "high", "next"]
    assert outer.field_at(9) is None


@pytest.mark.parametrize(
    ("creation", "size"),
    [
        ("", 96),
        ("void f(void)\n{\n\tstruct outer on_the_stack;\n}", 0),
        ("c = KMEM_CACHE(outer, SLAB_PANIC);", 80),
        ('c = kmem_cache_create("o",\n sizeof(struct outer), 0, SLAB_HWCACHE_ALIGN, NULL);', 128),
        ("c = KMEM_CACHE(outer_one, SLAB_HWCACHE_ALIGN);", 96),
    ],
)
def test_the_slab_size_is_that_of_its_own_cache_or_of_kmalloc(found, tmp_path, creation, size):
    (tmp_path / "net").mkdir()
    (tmp_path / "net/init.c").write_text(creation)
    assert BuiltSource(tmp_path, tmp_path, tmp_path).slab_size(found["outer"]) == size


@pytest.mark.parametrize(
    ("diff", "edits_types"),
    [
        (" struct a {\n \tint x;\n+\tint y;\n };\n", True),
        (" struct a {\n-\tint x;\n };\n", True),
        ("-#define SLOTS 4\n+#define SLOTS 8\n", True),
        (" struct a {\n };\n struct a *f(void)\n {\n+\tg();\n }\n", False),
        (" struct a {\n+\t/* a comment */\n };\n", False),
    ],
)
def test_only_an_edit_to_a_type_has_structures_compared(diff, edits_types):
    assert source_diff.parse(diff).edits_types == edits_types
