use crate::Folder;

const FEED: &str = "feed data.bpk --no-shuffle";

#[test]
fn steps_apply_in_the_order_written_and_before_a_cast() {
    let folder = Folder::new();
    let steps = "x=select([1,0,1]).normalize([1,2,3],std=0.5).clip(max=4).clip(-10)";
    folder.stdout(&format!("{FEED} --steps {steps} --cast x=i64 --save out.bpk"));
    assert_eq!(folder.read::<i64>("out.bpk", "x")[..6], [-2, -3, -6, -4, -1, -8]);
    assert_eq!(folder.read::<i64>("out.bpk", "x")[297..], [-10, 4, -10]);
}

#[test]
fn images_are_cropped_and_flipped() {
    let folder = Folder::new();
    let field = bunchline::Field::new("x", bunchline::DType::U8, &[2, 3]).unwrap();
    let mut writer = bunchline::BurnpackWriter::create(folder.path("i.bpk"), &[(field, 1)]).unwrap();
    writer.append(0, &[1, 2, 3, 4, 5, 6]).unwrap();
    writer.finish().unwrap();
    let steps = "x=random_flip(p=1).random_crop((2,5),pad=(0,1),mode='reflect').permute(1,0)";
    folder.stdout(&format!("feed i.bpk --no-shuffle --steps {steps} --save out.bpk"));
    assert_eq!(folder.read::<u8>("out.bpk", "x"), [2, 5, 3, 6, 2, 5, 1, 4, 2, 5]);
}

#[test]
fn slices_keep_their_place_among_the_steps() {
    let folder = Folder::new();
    for (steps, due) in [
        ("x=[1:]", [0.0, -1.0]),
        ("x=[:2][:-1].normalize(0.5,0.5)", [0.0, 2.0]),
        ("x=select([1,0])[-1:].clip(1)", [1.0, 1.5]),
        ("x=select([1,0]) --steps x=[:1]", [0.0, -1.0]),
    ] {
        folder.stdout(&format!("{FEED} --take 0..2 --steps {steps} --save out.bpk"));
        assert_eq!(folder.read::<f32>("out.bpk", "x"), due, "{steps}");
    }
}

#[test]
fn rows_are_spliced_within_groups_and_labels_become_one_hot() {
    let folder = Folder::new();
    std::fs::write(folder.path("t.csv"), "v,Take\n1,0\n2,0\n3,1\n").unwrap();
    let feed = "feed t.csv --no-pack-hint --no-shuffle --cast v=i64 --save out.bpk";
    folder.stdout(&format!("{feed} --steps v=splice(1,1,groups='Take') --steps Take=one_hot(2).cast('u8')"));
    assert_eq!(folder.read::<i64>("out.bpk", "v"), [1, 1, 2, 1, 2, 2, 3, 3, 3]);
    assert_eq!(folder.read::<u8>("out.bpk", "Take"), [1, 0, 1, 0, 0, 1]);
    folder.stdout(&format!("{feed} --steps v=splice(0,after=1,groups=None)"));
    assert_eq!(folder.read::<i64>("out.bpk", "v"), [1, 2, 2, 3, 3, 3]);
}

#[test]
fn a_mistake_in_the_steps_is_named() {
    let folder = Folder::new();
    for (steps, words) in [
        ("log1p()", "give a column and its steps"),
        ("x=crop(3)", "there is no step \"crop\""),
        ("x=cutout()", "cutout needs its size"),
        ("x=log1p(2)", "log1p has the argument 2 too many"),
        ("x=random_crop(2,padding=1)", "random_crop takes no \"padding\""),
        ("x=random_crop(2,mode=edge)", "mode is constant or reflect"),
        ("x=normalize([[1],[2,3]],1)", "differ in length"),
        ("x=[1]", "[1] is no slice"),
        ("x=[::2]", "[::2] is no slice"),
        ("x=clip(1", "does not end in a closing bracket"),
        ("x=splice(1)", "splice needs its after"),
        ("x=pad(3)", "see --pad"),
        ("z=log1p()", "--steps names \"z\""),
    ] {
        folder.assert_fails(&format!("{FEED} --steps {steps}"), 2, words);
    }
}
