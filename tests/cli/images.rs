//! The flags for images, and `feed --preview`. The Python tests compare decoded pixels with Pillow's.

use std::fs;

use bunchline::{BurnpackWriter, DType, Field};

use crate::Folder;

/// Three images of 4 by 5 pixels, in which each channel runs from 0 to 255.
fn shade(image: usize, pixel: usize, channel: usize) -> u8 {
    let place = (image * 20 + pixel + 7 * channel) % 60;
    (place * 255 / 59) as u8
}

/// They are stored as u8 `[H, W, C]`, as normalised f32 `[C, H, W]`, and their first channel as `[H, W]`.
fn with_images() -> Folder {
    let folder = Folder::new();
    let fields = [("hwc", DType::U8, &[4, 5, 3][..]), ("chw", DType::F32, &[3, 4, 5]), ("grey", DType::U8, &[4, 5])];
    let columns = fields.map(|(name, dtype, shape)| (Field::new(name, dtype, shape).unwrap(), 3));
    let mut writer = BurnpackWriter::create(folder.path("images.bpk"), &columns).unwrap();
    for image in 0..3 {
        let normal = |at: usize| (f32::from(shade(image, at % 20, at / 20)) - 100.0) / (50 + at / 20) as f32;
        writer.append(0, &Vec::from_iter((0..60).map(|at| shade(image, at / 3, at % 3)))).unwrap();
        writer.append(1, bytemuck::cast_slice(&Vec::from_iter((0..60).map(normal)))).unwrap();
        writer.append(2, &Vec::from_iter((0..20).map(|pixel| shade(image, pixel, 0)))).unwrap();
    }
    writer.finish().unwrap();
    fs::create_dir_all(folder.path("pets/cat")).unwrap();
    fs::create_dir_all(folder.path("pets/dog")).unwrap();
    folder
}

/// The exit status and the standard error.
fn outcome(folder: &Folder, arguments: &str) -> (Option<i32>, String) {
    let output = folder.command(arguments).output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[cfg(feature = "image")]
#[test]
fn previews_of_every_layout_are_packed_from_a_folder() {
    let folder = with_images();
    for (column, file) in [("hwc", "cat/a"), ("chw", "cat/b"), ("grey", "dog/c")] {
        let feed = format!("feed images.bpk --no-shuffle --columns {column} --preview pets/{file}.png");
        assert_eq!(outcome(&folder, &feed), (Some(0), String::new()));
    }
    fs::write(folder.path("pets/cat/bad.png"), "<html>").unwrap();
    let pack = "pack pets --image-size 14x16 --file-names -o out.bpk";
    let (status, said) = outcome(&folder, pack);
    assert!(status == Some(1) && said.contains("pets/cat/bad.png") && said.contains("--skip-damaged"), "{said}");
    let (status, said) = outcome(&folder, &format!("{pack} --skip-damaged"));
    assert!(status == Some(0) && said.contains("1 of 4 images"), "{said}");

    let mut expected = [[[[128; 3]; 16]; 14]; 3];
    for (index, grid) in expected.iter_mut().enumerate() {
        for (image, pixel) in (0..60).map(|at| (at / 20, at % 20)) {
            let channels = if index == 2 { [0; 3] } else { [0, 1, 2] };
            grid[2 + image / 2 * 6 + pixel / 5][2 + image % 2 * 7 + pixel % 5] =
                channels.map(|it| shade(image, pixel, it));
        }
    }
    assert_eq!(folder.read::<u8>("out.bpk", "images"), bytemuck::cast_slice::<_, u8>(&expected));
    assert_eq!(folder.read::<i64>("out.bpk", "labels"), [0, 0, 1]);
    assert_eq!(folder.read::<i64>("out.bpk", "@file"), [0, 1, 2]);
}

#[test]
fn a_preview_needs_images_and_spares_its_input() {
    let folder = with_images();
    let (status, said) = outcome(&folder, "feed data.bpk --bunch-size 4 --preview out.png");
    assert!(status == Some(2) && said.contains(r#""x" [2]"#), "{said}");
    let (status, said) = outcome(&folder, "feed images.bpk --no-shuffle --preview images.bpk");
    assert!(status == Some(2) && said.contains("would replace an input"), "{said}");
}

#[cfg(not(feature = "image"))]
#[test]
fn a_build_without_the_feature_names_it() {
    let folder = with_images();
    fs::write(folder.path("pets/cat/a.png"), b"\x89PNG").unwrap();
    for arguments in ["inspect pets", "inspect pets --image-size 8", "feed images.bpk --no-shuffle --preview out.png"] {
        let (status, said) = outcome(&folder, arguments);
        assert!(status == Some(1) && said.contains("cargo feature `image`"), "{said}");
    }
}
