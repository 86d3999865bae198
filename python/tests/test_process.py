"""Signals, forks and exit, each in a process of its own."""

from script_helpers import run_script


def test_waiting_releases_the_gil_and_ctrl_c_interrupts_it():
    output = run_script("""
        # The first batch waits for one thread to read a fill of 1 GiB.
        data = np.zeros((1 << 19, 4096), np.uint8)
        loader = bl.Loader(data, cache_rows=1 << 18, threads=1, framework="numpy")
        batches, go = iter(loader), threading.Event()
        # Now the other thread runs only when this one gives the GIL up.
        sys.setswitchinterval(1000)
        threading.Thread(target=lambda: go.wait() and os.kill(os.getpid(), signal.SIGINT)).start()
        go.set()
        try:
            next(batches)
        except KeyboardInterrupt:
            print("interrupted after", loader.state_dict()["steps"])
        print(next(batches).shape)
    """)
    assert output == ["interrupted after []", "(256, 4096)"]


def test_a_forked_child_gets_an_error_and_the_parent_goes_on():
    output = run_script("""
        loader = bl.Loader(np.arange(4096), 8, cache_rows=512, framework="numpy")
        batches = iter(loader)
        seen = [next(batches)]
        if os.fork() == 0:
            for use in (lambda: next(batches), lambda: iter(loader), loader.state_dict):
                try:
                    use()
                except RuntimeError as error:
                    print(error)
            print(sum(bl.Loader(np.arange(4), 1, framework="numpy")))
            del batches, loader, seen
            sys.exit()
        print(os.wait()[1], sorted(np.concatenate([*seen, *batches])) == list(range(4096)))
    """)
    assert output == ["a loader cannot be used in a forked child; make a new one there"] * 3 + ["[6]", "0 True"]


def test_exit_with_live_loaders_is_clean():
    output = run_script("""
        def loader():
            return bl.Loader(np.zeros((1 << 16, 256)), 8, cache_rows=1 << 13, framework="numpy")

        def forever(loader):
            while True:
                for _ in loader:
                    started.set()

        started = threading.Event()
        threading.Thread(target=forever, args=[loader()], daemon=True).start()
        batches = iter(loader())
        batch = next(batches)
        print(started.wait())
    """)
    assert output == ["True"]
