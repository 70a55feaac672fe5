from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from proxy.protocols import large
from proxy.protocols.rawjson import encode, raw

leaves = st.none() | st.booleans() | st.integers() | st.text()
values = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=12)


@given(values)
def test_pieces_give_what_the_whole_does(value):
    mixed = {"kept": raw(value), "changed": [value, raw(value)]}
    with patch.object(large, "LARGE", 3), patch.object(large, "give_way"):
        assert large.decode_in_pieces(raw(value)) == value
        assert large.encode_in_pieces(mixed) == encode(mixed)
