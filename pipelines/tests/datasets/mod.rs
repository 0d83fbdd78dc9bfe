//! Each data set, as a small tree with the names and the kinds of file of its download.

use std::{fs, io::Write, path::PathBuf};

use acclimate_pipelines::{DatasetLeg, Purpose};
use png::ColorType;
use tempfile::TempDir;

/// Every file is one row of this many pixels.
const WIDTH: usize = 40;

struct Tree(TempDir);

fn png(kind: ColorType, values: &[u8], palette: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, WIDTH as u32, 1);
    encoder.set_color(kind);
    if !palette.is_empty() {
        encoder.set_palette(palette);
    }
    let row: Vec<_> = values.iter().copied().cycle().take(WIDTH * kind.samples()).collect();
    encoder.write_header().unwrap().write_image_data(&row).unwrap();
    file
}

fn grey(values: &[u8]) -> Vec<u8> {
    png(ColorType::Grayscale, values, &[])
}

fn jpeg(level: u8) -> Vec<u8> {
    let mut file = std::io::Cursor::new(Vec::new());
    image::RgbImage::from_pixel(WIDTH as u32, 1, [level; 3].into())
        .write_to(&mut file, image::ImageFormat::Jpeg)
        .unwrap();
    file.into_inner()
}

fn zip(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in files {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(&bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// The class names of the first pixels of a label, with `-` for those that are ignored.
fn named(leg: &DatasetLeg, index: usize, pixels: usize) -> String {
    let (classes, (label, _)) = (leg.classes(), leg.label(index).unwrap().unwrap());
    let name = |&class: &u8| if class == 255 { "-" } else { &classes[usize::from(class)] };
    label.classes[..pixels].iter().map(name).collect::<Vec<_>>().join(",")
}

fn stems(leg: &DatasetLeg) -> Vec<&str> {
    (0..leg.frames()).map(|index| leg.stem(index)).collect()
}

impl Tree {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn legs(&self, name: &str, purpose: Purpose) -> Vec<DatasetLeg> {
        DatasetLeg::open(&self.path(name), purpose).unwrap().unwrap()
    }

    fn first(&self, name: &str) -> DatasetLeg {
        self.legs(name, Purpose::Benchmark).remove(0)
    }

    /// Each leg's name and length, with `?` if it has no labels.
    fn summary(&self, name: &str, purpose: Purpose) -> String {
        let summary =
            |leg: DatasetLeg| format!("{}:{}{}", leg.name, leg.frames(), if leg.is_labelled() { "" } else { "?" });
        self.legs(name, purpose).into_iter().map(summary).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn gives(&self, cases: &[(&str, &str)]) {
        cases.iter().for_each(|(name, legs)| assert_eq!(self.summary(name, Purpose::Benchmark), *legs, "{name}"));
    }

    #[track_caller]
    fn refuses(&self, name: &str, words: &str) {
        let read =
            |leg: &DatasetLeg| (0..leg.frames()).try_for_each(|index| leg.image(index).and(leg.label(index)).map(drop));
        let outcome = DatasetLeg::open(&self.path(name), Purpose::Benchmark)
            .and_then(|legs| legs.unwrap().iter().try_for_each(read));
        let error = outcome.unwrap_err();
        assert!(error.is_bad_input() && error.to_string().contains(words), "{name}: {error}");
    }

    fn is_ordinary(&self, name: &str) -> bool {
        DatasetLeg::open(&self.path(name), Purpose::Benchmark).unwrap().is_none()
    }
}

/// What Cityscapes' ids 0 to 33 are scored as.
const BY_LABEL_ID: &str = "-,-,-,-,-,-,-,road,sidewalk,-,-,building,wall,fence,-,-,-,pole,-,traffic light,traffic sign,\
    vegetation,terrain,sky,person,rider,car,truck,bus,-,-,train,motorcycle,bicycle";

fn cityscapes(images: &str, labels: &str) -> Tree {
    let tree = Tree::new();
    for (split, city, frame) in [
        ("val", "munster", "000000_000019"),
        ("val", "frankfurt", "000001_002512"),
        ("val", "frankfurt", "000000_000294"),
        ("train", "aachen", "000000_000019"),
        ("test", "berlin", "000000_000019"),
    ] {
        let name = format!("{split}/{city}/{city}_{frame}");
        tree.put(&format!("{images}/{name}_leftImg8bit.png"), grey(&[9]));
        tree.put(&format!("{labels}/{name}_gtFine_labelIds.png"), grey(&Vec::from_iter(0..34)));
        for other in ["color.png", "instanceIds.png", "polygons.json"] {
            tree.put(&format!("{labels}/{name}_gtFine_{other}"), "not read");
        }
    }
    tree.put(&format!("{images}/val/munster/._munster_000001_000019_leftImg8bit.png"), "not read");
    tree.put(&format!("{images}/val/Thumbs.db"), "not read");
    tree
}

#[test]
fn cityscapes_is_its_validation_split_unless_a_part_is_named() {
    let tree = cityscapes("cs/leftImg8bit", "cs/gtFine");
    tree.gives(&[
        ("cs", "cityscapes-val:3"),
        ("cs/Train", "cityscapes-train:1"),
        ("cs/test", "cityscapes-test:1?"),
        ("cs/aachen", "cityscapes-train:1"),
        ("cs/leftImg8bit/val/frankfurt/", "cityscapes-val:2"),
        ("cs/gtFine/train", "cityscapes-train:1"),
    ]);
    let [training, validation, calibration] =
        [Purpose::Training, Purpose::Validation, Purpose::Calibration].map(|purpose| tree.summary("cs", purpose));
    assert_eq!([training, validation, calibration], ["cityscapes-train:1", "cityscapes-val:3", "cityscapes-train:1?"]);
    assert_eq!(tree.summary("cs/train", Purpose::Validation), "cityscapes-train:1");
    let leg = tree.first("cs");
    let order = ["frankfurt_000000_000294", "frankfurt_000001_002512", "munster_000000_000019"];
    assert_eq!(stems(&leg), order.map(|name| format!("{name}_leftImg8bit")));
    assert_eq!((named(&leg, 2, 34), leg.image(2).unwrap().rgb[0]), (BY_LABEL_ID.into(), 9));
}

#[test]
fn archives_may_be_unpacked_apart_and_in_any_case() {
    let tree = cityscapes("cs/leftImg8bit_trainvaltest/LEFTIMG8BIT", "cs/gtFine_trainvaltest/gtfine");
    tree.gives(&[("cs", "cityscapes-val:3"), ("cs/leftImg8bit_trainvaltest/LEFTIMG8BIT/train", "cityscapes-train:1")]);
}

#[test]
fn a_broken_copy_is_refused_by_name_and_other_folders_are_left_alone() {
    let tree = cityscapes("cs/leftImg8bit", "cs/gtFine");
    tree.put("cs/val/images/1.png", grey(&[0]));
    tree.put("cs/mine/1.png", grey(&[0]));
    assert!(["cs/val", "cs/mine", "elsewhere", ""].iter().all(|name| tree.is_ordinary(name)));
    tree.refuses("cs/night", "Cityscapes has no night, but has test, train, val");
    let label = "cs/gtFine/val/munster/munster_000000_000019_gtFine_labelIds.png";
    tree.put(label, grey(&[7, 90]));
    tree.refuses("cs", "labelIds.png: it has the value 90");
    fs::remove_file(tree.path(label)).unwrap();
    tree.refuses("cs", &format!("{label}, is missing"));
    fs::remove_dir_all(tree.path("cs/leftImg8bit/val")).unwrap();
    tree.refuses("cs", "has no val split");
}

#[test]
fn acdc_is_its_four_conditions_of_the_training_split() {
    let tree = Tree::new();
    for (class, condition) in (0..).zip(["snow", "rain", "night", "fog"]) {
        for (split, drive) in [("train", "GP010475"), ("train", "GOPR0475"), ("val", "GOPR0476"), ("test", "GOPR0477")]
        {
            let [name, clear] =
                ["", "_ref"].map(|kind| format!("{condition}/{split}{kind}/{drive}/{drive}_frame_000041"));
            tree.put(&format!("acdc/rgb_anon/{name}_rgb_anon.png"), grey(&[class]));
            tree.put(&format!("acdc/rgb_anon/{clear}_rgb_ref_anon.png"), grey(&[0]));
            if split != "test" {
                tree.put(&format!("acdc/gt/{name}_gt_labelTrainIds.png"), grey(&[class, 18, 255]));
                tree.put(&format!("acdc/gt/{name}_gt_labelIds.png"), "not read");
                tree.put(&format!("acdc/gt/{name}_gt_invIds.png"), "not read");
            }
            if drive == "GP010475" {
                tree.put(&format!("acdc/gt/{clear}_gt_ref_labelTrainIds.png"), grey(&[0]));
            }
        }
    }
    tree.gives(&[
        ("acdc", "acdc-train-fog:2 acdc-train-night:2 acdc-train-rain:2 acdc-train-snow:2"),
        ("acdc/val", "acdc-val-fog:1 acdc-val-night:1 acdc-val-rain:1 acdc-val-snow:1"),
        ("acdc/night", "acdc-train-night:2"),
        ("acdc/val/rain", "acdc-val-rain:1"),
        ("acdc/rgb_anon/rain/test", "acdc-test-rain:1?"),
        ("acdc/fog/train_ref", "acdc-train_ref-fog:1"),
    ]);
    assert_eq!(tree.summary("acdc/fog/train_ref", Purpose::Calibration), "acdc-train_ref-fog:2?");
    let night = tree.first("acdc/night");
    assert_eq!(stems(&night), ["GOPR0475_frame_000041_rgb_anon", "GP010475_frame_000041_rgb_anon"]);
    assert_eq!((named(&night, 1, 3), night.image(1).unwrap().rgb[0]), ("building,bicycle,-".into(), 2));
}

#[test]
fn dark_zurich_is_its_labelled_nights() {
    let tree = Tree::new();
    for name in [
        "val_anon/rgb_anon/val/night/GOPR0356/GOPR0356_frame_000321_rgb_anon",
        "val_anon/rgb_anon/val_ref/day/GOPR0356_ref/GOPR0356_frame_000321_ref_rgb_anon",
        "val_anon/gt/val/night/GOPR0356/GOPR0356_frame_000321_gt_labelTrainIds",
        "train_anon/rgb_anon/train/night/GOPR0351/GOPR0351_frame_000001_rgb_anon",
        "train_anon/rgb_anon/train/twilight/GOPR0348/GOPR0348_frame_000001_rgb_anon",
        "train_anon/rgb_anon/train/day/GOPR0345/GOPR0345_frame_000001_rgb_anon",
        "test_anon_withoutGt/rgb_anon/test/night/GOPR0355/GOPR0355_frame_000001_rgb_anon",
    ] {
        tree.put(&format!("dz/Dark_Zurich_{name}.png"), grey(&[10, 255]));
    }
    tree.gives(&[
        ("dz", "dark-zurich-val-night:1"),
        ("dz/Dark_Zurich_val_anon", "dark-zurich-val-night:1"),
        ("dz/train", "dark-zurich-train-day:1? dark-zurich-train-twilight:1? dark-zurich-train-night:1?"),
        ("dz/test", "dark-zurich-test-night:1?"),
    ]);
    assert_eq!(named(&tree.first("dz"), 0, 2), "sky,-");
}

#[test]
fn bdd100k_opens_in_both_releases() {
    for (images, labels, ending) in
        [("images/10k", "labels/sem_seg/masks", ""), ("seg/images", "seg/labels", "_train_id")]
    {
        let tree = Tree::new();
        for (split, name) in
            [("val", "7d06fefd-f7be05a6"), ("val", "7d128593-0ccfea4c"), ("train", "0004a4c0-d4dff0ad")]
        {
            tree.put(&format!("bdd100k/{images}/{split}/{name}.jpg"), jpeg(200));
            tree.put(&format!("bdd100k/{labels}/{split}/{name}{ending}.png"), grey(&[0, 13, 255]));
        }
        let train = format!("bdd100k/{images}/train");
        tree.gives(&[("", "bdd100k-val:2"), ("bdd100k", "bdd100k-val:2"), (&train, "bdd100k-train:1")]);
        let leg = tree.first("bdd100k");
        assert_eq!((named(&leg, 1, 3), leg.image(1).unwrap().rgb[0]), ("road,car,-".into(), 200));
    }
}

#[test]
fn gta5_is_told_from_an_ordinary_leg_by_its_palette() {
    let (tree, mut palette) = (Tree::new(), [[0; 3]; 35]);
    let ids = Vec::from_iter(0..35);
    tree.put("other/labels/00001.png", png(ColorType::Indexed, &ids, palette.as_flattened()));
    (palette[7], palette[11], palette[23], palette[26]) = ([128, 64, 128], [70; 3], [70, 130, 180], [0, 0, 142]);
    for name in ["00001", "24966"] {
        tree.put(&format!("gta/images/{name}.png"), grey(&[0]));
        tree.put(&format!("other/images/{name}.png"), grey(&[0]));
        tree.put(&format!("gta/labels/{name}.png"), png(ColorType::Indexed, &ids, palette.as_flattened()));
    }
    tree.gives(&[("gta", "gta5:2")]);
    assert_eq!(named(&tree.first("gta"), 1, 35), format!("{BY_LABEL_ID},-"));
    assert!(tree.is_ordinary("other"));
}

#[test]
fn both_forms_of_camvid_give_the_same_legs() {
    // Road and its marking, sky, a bus, a wall, a child, a motorcycle, void, and a colour that is no class.
    let colours = [
        [128, 64, 128],
        [128, 0, 192],
        [128; 3],
        [192, 128, 192],
        [64, 192, 0],
        [192, 128, 64],
        [192, 0, 192],
        [0; 3],
        [1; 3],
    ];
    let tree = Tree::new();
    for (split, names) in [
        ("train", &["0001TP_008520", "0006R0_f00930", "0016E5_07920", "0016E5_08190"][..]),
        ("val", &["0016E5_07959", "0016E5_08159"]),
        ("test", &["0001TP_008550", "Seq05VD_f00000", "Seq05VD_f05100"]),
    ] {
        for name in names {
            for folder in [&format!("segnet/{split}"), "original/701_StillsRaw_full", "loose/701_StillsRaw_full"] {
                tree.put(&format!("{folder}/{name}.png"), grey(&[0]));
            }
            tree.put(&format!("segnet/{split}annot/{name}.png"), grey(&[3, 3, 0, 8, 1, 9, 10, 11, 11]));
            for folder in ["original/LabeledApproved_full", "loose"] {
                tree.put(&format!("{folder}/{name}_L.png"), png(ColorType::Rgb, colours.as_flattened(), &[]));
            }
        }
    }
    for root in ["segnet", "original", "loose"] {
        let [train, val] = ["train", "val"].map(|split| format!("{root}/{split}"));
        tree.gives(&[(root, "camvid-test:3"), (&train, "camvid-train:4"), (&val, "camvid-val:2")]);
        assert_eq!(named(&tree.first(root), 0, 9), "road,road,sky,car,building,pedestrian,bicyclist,-,-");
    }
    tree.put("loose/Seq05VD_f05100_L.png", grey(&[3]));
    tree.refuses("loose", "most of its colours");
}

const DRIVES: &str = "\u{feff}video,view,town,shift_type,shift_length,start_weather_coarse,start_timeofday_coarse\r
0039-134e,front,04,clear_to_rainy,400,clear,daytime\r
028b-3dfe,front,10HD,daytime_to_night,400,overcast,daytime\r
07f5-abab,front,03,daytime_to_night,400,clear,dawn/dusk\r
364a-cfb7,front,01,daytime_to_night,400,clear,daytime\r
7048-4e5b,front,05,clear_to_foggy,400,clear,daytime\r
d4fb-7b7b,front,02,daytime_to_night,400,clear,daytime\r
";

/// Frames 0 and 10 of each sequence of the table.
fn shift_files(table: &str, group: &str) -> Vec<(String, Vec<u8>)> {
    let file = |video: &str, frame: u8| match group {
        "img" => (format!("{video}/{frame:08}_img_front.jpg"), jpeg(10 * frame)),
        _ => {
            let ids: Vec<_> = (0..23).flat_map(|id| [id, 0, 0]).collect();
            (format!("{video}/{frame:08}_semseg_front.png"), png(ColorType::Rgb, &ids, &[]))
        }
    };
    table.lines().skip(1).flat_map(|line| [10, 0].map(|frame| file(&line[..9], frame))).collect()
}

#[test]
fn shift_is_its_drives_from_clear_daytime_in_archives_or_folders() {
    let stills = "video,view,town,start_weather_coarse,start_timeofday_coarse\n\
        007b-4e72,front,04,rainy,dawn/dusk\n0116-4859,front,05,clear,night\n06be-6dc6,front,06,clear,daytime\n";
    let (tree, drives) = (Tree::new(), "shift/continuous/images/1x/val/front");
    for (folder, table) in [
        (drives, DRIVES),
        ("shift/continuous/images/10x/val/front", DRIVES),
        ("shift/discrete/images/train/front", stills),
    ] {
        tree.put(&format!("{folder}/seq.csv"), table);
        for group in ["img", "semseg"] {
            if table == DRIVES {
                tree.put(&format!("{folder}/{group}.zip"), zip(shift_files(table, group)));
            } else {
                shift_files(table, group)
                    .iter()
                    .for_each(|(name, bytes)| tree.put(&format!("{folder}/{group}/{name}"), bytes));
            }
        }
    }
    let benchmark =
        "shift-val-images-daytime_to_night:4 shift-val-images-clear_to_foggy:2 shift-val-images-clear_to_rainy:2";
    tree.gives(&[
        ("shift", benchmark),
        (drives, benchmark),
        ("shift/10x/clear-to-foggy", "shift-val-10x-images-clear_to_foggy:2"),
        ("shift/from_overcast", "shift-val-images-daytime_to_night:2"),
        ("shift/discrete/rainy", "shift-train-rainy-dawn_dusk:2"),
    ]);
    let source = "shift-train-clear-daytime:2 shift-train-clear-night:2 shift-train-rainy-dawn_dusk:2";
    assert_eq!(tree.summary("shift", Purpose::Training), source);
    assert_eq!(stems(&tree.first("shift"))[1..3], ["364a-cfb7_00000010_img_front", "d4fb-7b7b_00000000_img_front"]);
    let by_id = "-,building,fence,-,pedestrian,pole,road line,road,sidewalk,vegetation,vehicle,wall,traffic sign,sky,\
        -,-,-,-,traffic light,-,-,-,terrain";
    for leg in [tree.first("shift"), tree.first("shift/discrete")] {
        assert_eq!((named(&leg, 1, 23), leg.image(1).unwrap().rgb[0]), (by_id.into(), 100));
    }
    tree.put(&format!("{drives}/img.zip"), &zip(shift_files(DRIVES, "img"))[..999]);
    tree.refuses("shift", "img.zip: cannot read the archive");
    tree.put(&format!("{drives}/seq.csv"), "<html>");
    tree.refuses("shift", "seq.csv: it is missing, or no table");
}

#[cfg(feature = "gstreamer")]
#[test]
fn shifts_videos_are_read_out_of_their_archive() {
    use acclimate_pipelines::{Frame, FrameRate, Mask, Overlay, Palette};

    let (tree, folder) = (Tree::new(), "shift/continuous/videos/1x/val/front");
    let (table, mut archive) = (DRIVES, tar::Builder::new(Vec::new()));
    for (start, video) in [(20, "364a-cfb7"), (60, "d4fb-7b7b")] {
        let rate = FrameRate { frames: 10, seconds: 1 };
        let mut file = Overlay::create(&tree.path("clip.mp4"), Some(rate), Palette::for_classes(&[])).unwrap();
        for number in 0..11 {
            let frame = Frame { width: 64, height: 48, rgb: vec![start + 16 * number; 3 * 64 * 48], time: None };
            file.push(&frame, &Mask { width: 64, height: 48, classes: vec![255; 64 * 48] }).unwrap();
        }
        file.finish().unwrap();
        fs::copy(tree.path("clip.mp4"), tree.path(&format!("{video}.mp4"))).unwrap();
        archive.append_path_with_name(tree.path("clip.mp4"), format!("{video}.mp4")).unwrap();
    }
    tree.put(&format!("{folder}/img.tar"), archive.into_inner().unwrap());
    tree.put(&format!("{folder}/seq.csv"), table);
    tree.refuses("shift", "download the semseg group");
    tree.put(&format!("{folder}/semseg.zip"), zip(shift_files(table, "semseg")));
    let leg = tree.first("shift/daytime_to_night");
    assert_eq!((leg.name.as_str(), leg.frames()), ("shift-val-daytime_to_night", 4));
    for (index, video, number) in [(0, "364a-cfb7", 0), (1, "364a-cfb7", 10), (3, "d4fb-7b7b", 10), (2, "d4fb-7b7b", 0)]
    {
        let mut source = acclimate_pipelines::open(&tree.path(&format!("{video}.mp4"))).unwrap();
        let expected = std::iter::from_fn(|| source.next_frame().unwrap()).nth(number).unwrap();
        assert!(leg.image(index).unwrap().rgb == expected.rgb, "{index}");
    }
    tree.refuses("shift/clear_to_foggy", "it has no 7048-4e5b.mp4");
}
