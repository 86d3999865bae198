"""Every name and argument of release 1 is still there. An addition fails nothing."""

import base64
import dataclasses
import inspect
import pickle

import numpy as np
import pytest
import release_1_api as frozen

import bunchline as bl

Parameter = inspect.Parameter
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
# Two columns, as release 1 pickled them.
PICKLED = (
    "gASV7AAAAAAAAABdlCiMEmJ1bmNobGluZS5fY29sdW1uc5SMA0NvbJSTlCmBlH2UKIwEbmFtZZSMAXiUjApfbm9ybWFsaXpllEc/8AAAAAAAAEdA"
    "AAAAAAAAAIaUSwJLAYaUhpRHQBAAAAAAAACFlCmGlIaUjAVfY2FzdJSMBGJmMTaUjAdfc2xpY2VzlEsBToaUTkr/////hpSGlIwHX3NwbGljZZRL"
    "AksDjAFnlIeUjAhfb25lX2hvdJROjAZfc3RhY2uUTnViaAMpgZR9lChoBowBc5RoCE5oD05oESloFU5oGEsFaBmMAWGUjAFilIaUdWJlLg=="
)


def broken_arguments(then, now):
    """How a call that was right for the function `then` could go wrong with `now`."""
    then, now = (list(inspect.signature(function).parameters.values()) for function in (then, now))
    for position, old in enumerate(then):
        # A caller cannot see the name of `*args` or `**kwargs`.
        new = next((it for it in now if (it.kind == old.kind if old.kind in VARIADIC else it.name == old.name)), None)
        if new is None:
            yield f"{old} is gone"
        elif new.kind != old.kind:
            yield f"{old} is now {new.kind.description}"
        elif old.kind in (*POSITIONAL, Parameter.VAR_POSITIONAL) and now.index(new) != position:
            yield f"{old} has moved"
        elif old.default is not Parameter.empty and repr(new.default) != repr(old.default):
            yield f"{old} has another default"
    for new in now:
        if new.default is Parameter.empty and new.kind not in VARIADIC and new.name not in [old.name for old in then]:
            yield f"{new.name} is new and required"


def broken(then, now):
    """What the function or class `now` has lost of `then`."""
    if not inspect.isclass(then):
        return [] if then is frozen.FIELD else list(broken_arguments(then, now))
    fields, found = [field.name for field in dataclasses.fields(now)] if dataclasses.is_dataclass(now) else [], []
    for name, member in vars(then).items():
        if member is frozen.FIELD:
            if name not in fields and (not hasattr(now, name) or callable(getattr(now, name))):
                found.append(f"{name} is no attribute")
        elif inspect.isfunction(member) and name != "__annotate_func__":
            if not callable(getattr(now, name, None)):
                found.append(f"{name} is no method")
            elif name == "__init__" or not name.startswith("_"):
                found += [f"{name}: {fault}" for fault in broken_arguments(member, getattr(now, name))]
    return found


@pytest.mark.parametrize("name", frozen.__all__)
def test_a_name_is_exported_with_its_members_and_arguments(name):
    assert name in bl.__all__
    assert broken(getattr(frozen, name), getattr(bl, name)) == []


def test_the_sampler_keeps_its_members():
    assert broken(frozen.Sampler, type(bl.Loader(np.arange(4), 2, framework="numpy").sampler)) == []


def test_a_pickled_column_keeps_its_steps():
    assert pickle.loads(base64.b64decode(PICKLED)) == [
        bl.col("x")[1:][:-1].splice(2, 3, "g").normalize([[1], [2]], 4).cast("bf16"),
        bl.stack(["a", "b"], name="s").one_hot(5),
    ]


def test_pack_and_verify_pass_on_the_options_of_open(tmp_path):
    (tmp_path / "t.csv").write_text("id,age,city,kind\n1,,Oslo,dog\n2,7,Lima,cat\n3,8,Lima,cat\n")
    options = {"label": "kind", "classes": ["dog", "cat"], "fill": 0, "codes": "city", "skip": "id"}
    packed = bl.pack(tmp_path / "t.csv", tmp_path / "t.bpk", temp_dir=tmp_path, **options)
    assert (packed.columns["features"].shape, packed.columns["labels"].classes) == ((3, 2), ("dog", "cat"))
    with pytest.warns(RuntimeWarning) as caught:
        bl.verify(tmp_path / "t.csv", temp_dir=tmp_path, **options)
    assert any("'features', 'labels'" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("now", "faults"),
    [
        (lambda a, b=1, new=0, *, c=2, newer=0, **renamed: 0, []),
        (lambda a, b=1, **more: 0, ["c=2 is gone"]),
        (lambda a, b=1, *, c=2: 0, ["**more is gone"]),
        (lambda a, *, b=1, c=2, **more: 0, ["b=1 is now keyword-only"]),
        (lambda a, new=0, b=1, *, c=2, **more: 0, ["b=1 has moved"]),
        (lambda a, b=True, *, c, **more: 0, ["b=1 has another default", "c=2 has another default"]),
        (lambda a, b=1, *, c=2, new, **more: 0, ["new is new and required"]),
    ],
)
def test_the_guard_tells_a_break_from_an_addition(now, faults):
    assert broken(lambda a, b=1, *, c=2, **more: 0, now) == faults
