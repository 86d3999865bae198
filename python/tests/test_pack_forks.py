"""Packing from forked processes."""

from script_helpers import run_script

PRELUDE = """
        import tempfile, traceback

        folder = tempfile.TemporaryDirectory()
        path = f"{folder.name}/o.bpk"

        def pack(value):
            bl.pack({"x": np.full((12, 8), value)}, path, tile_rows=4, shard_size=1)

        def fork(work, *arguments):
            if child := os.fork():
                return child
            try:
                work(*arguments)
                os._exit(0)
            finally:
                traceback.print_exc()
                os._exit(1)

        def value():
            \"""Of the one whole set that the folder must hold.\"""
            assert len(os.listdir(folder.name)) == 4, os.listdir(folder.name)
            [only] = np.unique(list(bl.Loader(path, 12, framework="numpy", columns="x")))
            return only
"""


def test_children_that_pack_in_turn_each_leave_a_set_of_a_new_name():
    code = """
        def pack_and_read(number):
            pack(number)
            print(value(), flush=True)

        # The parent does nothing in between, so that all children start from the same state.
        pack(0)
        names = set(os.listdir(folder.name))
        for number in (1, 2, 3):
            os.waitpid(fork(pack_and_read, number), 0)
            names.update(os.listdir(folder.name))
        print(len(names))
    """
    assert run_script(PRELUDE + code) == ["1", "2", "3", "13"]


def test_children_that_pack_at_once_leave_one_whole_set():
    code = """
        def wait_and_pack(gate, number):
            os.read(gate, 1)
            pack(number)

        gate, opener = os.pipe()
        for first in range(0, 240, 6):
            children = [fork(wait_and_pack, gate, number) for number in range(first, first + 6)]
            os.write(opener, bytes(6))
            assert [os.waitpid(child, 0)[1] for child in children] == [0] * 6
            assert first <= value() < first + 6
    """
    assert run_script(PRELUDE + code) == []


def test_a_child_that_drops_its_parents_writer_leaves_the_shards():
    code = """
        writers = [bl.Writer(path, tile_rows=1, shard_size=1)]
        # Shards after the 16th wait under hidden names.
        writers[0].append(x=np.arange(40))
        os.waitpid(fork(writers.clear), 0)
        writers[0].finish()
        bl.verify(path)
        print(len(bl.open(path)), len(os.listdir(folder.name)))
    """
    assert run_script(PRELUDE + code) == ["40 41"]
