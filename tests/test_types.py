import jax

from ggjax.types import pytree, static


@pytree
class First:
    size: int = static(1)
    value: float = 2.0


@pytree
class Second(First):
    pass


def test_fields_are_leaves_unless_static():
    assert jax.tree.map(lambda x: x + 1, Second(size=3)) == Second(size=3, value=3.0)


def test_two_classes_of_one_shape_never_share_compiled_code():
    assert jax.tree.structure(First()) != jax.tree.structure(Second())
