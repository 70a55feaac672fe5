from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from proxy.protocols import sse

lines = st.text(st.characters(exclude_characters="\r\n", exclude_categories=["Cs"]), max_size=8)


@given(
    st.lists(st.lists(lines, min_size=1, max_size=3), max_size=5),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.lists(st.integers(0, 200)),
)
def test_events_are_the_same_however_the_bytes_are_cut(events, newline, cuts):
    text = "".join(newline.join([": note", "event: e", *(f"data:{line}" for line in data), "", ""]) for data in events)
    stream, framer = text.encode(), sse.Framer()
    edges = sorted({0, len(stream), *(cut for cut in cuts if cut < len(stream))})
    frames = [frame for start, end in pairwise(edges) for frame in framer.feed(stream[start:end])]
    assert [sse.data_of(frame).decode() for frame in frames] == ["\n".join(data) for data in events]
    assert framer.rest() == b""


def test_new_data_keeps_the_frames_other_lines():
    assert sse.with_data(b"event: e\nid: 1\ndata: {\ndata: }", b'{"a":\n1}') == b'event: e\nid: 1\ndata: {"a": 1}'
