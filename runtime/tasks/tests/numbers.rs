//! Arrays, tables, sound and streams as inputs.

use std::f32::consts::TAU;
use std::io::{Cursor, Write};

use edgerun_session::{Model, Quantization, TensorInfo, TensorType};
use edgerun_tasks::{Input, InputOptions, Origin, Reader, StreamFormat, npy, real_values};
use edgerun_test_support::ModelBuilder;

fn floats(name: &str, shape: &[usize]) -> TensorInfo {
    TensorInfo::new(name, TensorType::Float32, shape, None)
}

fn halves(shape: &[usize]) -> TensorInfo {
    TensorInfo::new("", TensorType::Int8, shape, Some(Quantization { scale: 0.5, zero_point: 0 }))
}

fn reader(tensors: &[TensorInfo], options: InputOptions) -> Reader {
    Reader::new(&Model::from_bytes(ModelBuilder::default().finish(&[], &[])).unwrap(), tensors, options)
}

/// The real values of each invocation.
fn values(input: &Input, tensors: &[TensorInfo]) -> Vec<Vec<f64>> {
    let of = |number| {
        tensors
            .iter()
            .zip(input.tensors(number))
            .flat_map(|(tensor, bytes)| real_values(tensor, bytes).unwrap())
            .collect()
    };
    (0..input.invocations()).map(of).collect()
}

fn read(file: impl AsRef<[u8]>, tensors: &[TensorInfo]) -> Result<Vec<Vec<f64>>, String> {
    let input = reader(tensors, InputOptions::default()).read(file.as_ref(), 0);
    input.map(|input| values(&input, tensors)).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused(outcome: Result<Vec<Vec<f64>>, String>, cause: &str) {
    assert!(outcome.as_ref().is_err_and(|message| message.contains(cause)), "{cause}: {outcome:?}");
}

fn array(shape: &[usize], values: &[f64]) -> Vec<u8> {
    let bytes = Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes()));
    npy::encode(&TensorInfo::new("", TensorType::Float64, shape, None), &bytes).unwrap()
}

fn archive(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, file) in arrays {
        archive.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(file).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn floats_are_quantized_and_a_batch_is_dealt_out() {
    let tensors = [halves(&[1, 2])];
    assert_eq!(read(array(&[2], &[0.6, -1.3]), &tensors).unwrap(), [[0.5, -1.5]]);
    let input = reader(&tensors, InputOptions::default()).read(&array(&[2, 2], &[1.0, 2.0, 3.0, 99.0])[..], 0).unwrap();
    assert_eq!(values(&input, &tensors), [[1.0, 2.0], [3.0, 63.5]]);
    assert!(input.warnings[0].starts_with("1 of 4 values lie outside"), "{:?}", input.warnings);
}

#[test]
fn arrays_that_could_mean_several_things_are_refused() {
    let integers = npy::encode(&TensorInfo::new("", TensorType::Uint8, &[2], None), &[1, 2]).unwrap();
    assert_refused(read(&integers, &[halves(&[2])]), "save it as int8 to have it used as is, or as floats");
    assert_eq!(read(&integers, &[floats("", &[2])]).unwrap(), [[1.0, 2.0]]);
    assert_refused(read(array(&[3, 2], &[0.0; 6]), &[halves(&[2, 3])]), "holds float64[3, 2]");
    assert_refused(read(array(&[0, 2], &[]), &[halves(&[2])]), "holds float64[0, 2]");
    assert_refused(read(array(&[1], &[f64::NAN]), &[halves(&[1])]), "NaN cannot be stored as int8");
    assert_refused(
        read(array(&[1], &[0.5]), &[TensorInfo::new("", TensorType::Int32, &[1], None)]),
        "0.5 cannot be stored",
    );
}

#[test]
fn an_archive_fills_the_inputs_by_name() {
    let tensors = [floats("serving_default_b:0", &[1]), floats("a", &[2])];
    let (b, a) = (array(&[1], &[1.0]), array(&[2], &[2.0, 3.0]));
    for [second, first] in [["a", "serving_default_b:0"], ["a", "b"], ["arr_1", "arr_0"]] {
        assert_eq!(read(archive(&[(second, a.clone()), (first, b.clone())]), &tensors).unwrap(), [[1.0, 2.0, 3.0]]);
    }
    assert_refused(read(archive(&[("a", a.clone()), ("c", b.clone())]), &tensors), r#"has the arrays ["a", "c"]"#);
    assert_refused(read(archive(&[("a", a.clone()), ("b", a.clone())]), &tensors), "different numbers of invocations");
    assert_refused(read(archive(&[("a", b.clone()), ("b", b)]), &tensors), r#"array "a": the .npy file holds"#);
}

#[test]
fn tables_as_spreadsheets_and_scripts_save_them_give_the_same_rows() {
    let forms: [&[u8]; 14] = [
        b"1.5,-2,3\n4,5,6\n",
        b"1.5,-2,3\r\n4,5,6\r\n\x1a",
        b"1.5,-2,3\n4,5,6",
        b"\xef\xbb\xbfBMI,b,c\r\n1.5,-2,3\r\n,,\r\n\r\n4,5,6\r\n",
        b"Run 7, in the lab;;\nExported;2026\n\nT \xb0C;b;c\n1,5;-2;3\n4;5;6;\n;;\n",
        b"sep=;\n1,5;-2;3\r4;5;6\r",
        b"\"a\",\"b\",\"c\"\n\"1,5\",\"-2\",\"3\"\n4, 5, 6\n",
        b"a\tb\tc\n1.5\t-2\t3\n4\t5\t6\n",
        b"# a b c\n1.5e+00 -2.0e+00  3.0e+00\n4.0e+00 5.0e+00 6.0e+00\n",
        b",a,b,c\n0,1.5,-2,3\n1,4,5,6\n",
        b",0,1,2\n0,1.5,-2,3\n1,4,5,6\n",
        b"0,1,2\n1.5,-2,3\n4,5,6\n",
        b",a,b,c\n,1.5,-2,3\n,4,5,6\n",
        b"P1,P2,P3\n1.5,-2,3\n4,5,6\n",
    ];
    let utf16 = Vec::from_iter("\u{feff}1.5\t-2\t3\r\n4\t5\t6\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    for file in forms.into_iter().chain([&utf16[..]]) {
        for tensors in [&[floats("", &[1, 3])][..], &[halves(&[1]), floats("", &[2])]] {
            assert_eq!(
                read(file, tensors),
                Ok(vec![vec![1.5, -2.0, 3.0], vec![4.0, 5.0, 6.0]]),
                "{}",
                file.escape_ascii()
            );
        }
    }
    for file in ["x\n0,5\n1,5\n", "0,5\n1,5\n2\n", "0.5\n1.5\n"] {
        assert_eq!(read(file, &[halves(&[1, 1])]).unwrap()[..2], [[0.5], [1.5]], "{file}");
    }
    assert_eq!(read("1.5\n", &[floats("", &[1])]).unwrap(), [[1.5]], "it has the length of the raw tensor");
}

#[test]
fn a_fault_in_a_table_is_named_with_its_line() {
    let cases = [
        ("a,b,c\n\n1,2,3\n4,5\n", "line 4: the row has 2 values, and each invocation takes 3"),
        ("a,b,c\n1,2\n4,5,6\n", "line 2: the row has 2 values"),
        ("a,b,c,label\n1,2,3,cat\n", "line 2: the row has 4 values"),
        ("a,b,c\n1,,3\n4,5,6\n", "line 2: column 2: \"\" is not a number"),
        ("1,2,3\n4,#N/A,6", "line 2: column 2: \"#N/A\" is not a number"),
        ("1,5;2;3\n1.234;5;6\n", "line 2: column 1: numbers have both points and commas"),
        ("a,b,c\n", "it is text, but has no row of numbers"),
    ];
    for (file, cause) in cases {
        assert_refused(read(file, &[floats("", &[3])]), cause);
    }
    let single = [
        ("1,2\n3,4\n", "has 2 values"),
        ("# made\n0,5\n1,3", "has 2 values"),
        ("x\n#N/A\n1.5", "line 2"),
        ("x\n1\n\"\"\n2\n", "line 3"),
    ];
    single.into_iter().for_each(|(file, cause)| assert_refused(read(file, &[floats("", &[1])]), cause));
}

/// 440 Hz at half the full scale. Format 1 is integers, and 3 floats.
fn wav(rate: u32, channels: u16, format: u16, bits: u16, seconds: f32) -> Vec<u8> {
    let sample = |at: u32| {
        let value = f64::from(0.5 * (TAU * 440.0 * (at as f32 / rate as f32)).sin());
        match (format, bits) {
            (3, 32) => (value as f32).to_le_bytes().to_vec(),
            (3, _) => value.to_le_bytes().to_vec(),
            (_, 8) => vec![(value * 128.0 + 128.5) as u8],
            _ => ((value * f64::from(i32::MAX)) as i32).to_le_bytes()[4 - usize::from(bits / 8)..].to_vec(),
        }
    };
    let data = Vec::from_iter((0..(seconds * rate as f32) as u32).flat_map(|at| sample(at).repeat(channels.into())));
    let (block, length) = (channels * bits / 8, data.len() as u32);
    let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    let pair = |low: u16, high: u16| u32::from(low) | u32::from(high) << 16;
    let description = words(&[16, pair(format, channels), rate, rate * u32::from(block), pair(block, bits)]);
    [
        b"RIFF",
        &words(&[length + 48])[..],
        b"WAVEfmt ",
        &description,
        b"junk\x03\0\0\0odd\0data",
        &words(&[length]),
        &data,
    ]
    .concat()
}

#[test]
fn sound_at_any_rate_depth_and_channel_count_gives_the_same_samples() {
    let forms = [
        (16_000, 1, 1, 16),
        (8000, 1, 1, 8),
        (44_100, 2, 1, 16),
        (48_000, 6, 1, 24),
        (22_050, 1, 1, 32),
        (96_000, 2, 3, 32),
        (11_025, 1, 3, 64),
    ];
    for (rate, channels, format, bits) in forms {
        let windows = read(wav(rate, channels, format, bits, 0.4), &[floats("", &[1, 8000])]).unwrap();
        let (heard, padding) = (&windows[0][200..6200], &windows[0][6410..]);
        // The resampler's delay is not a whole number of samples, so only the size and the pitch are compared.
        let level = (heard.iter().map(|sample| sample * sample).sum::<f64>() / 3000.0).sqrt();
        let cycles = heard.windows(2).filter(|pair| pair[0] < 0.1 && pair[1] >= 0.1).count();
        assert!((level - 0.5).abs() < 0.005 && cycles.abs_diff(165) <= 1, "{rate} Hz, {bits} bits: {level}, {cycles}");
        assert!(windows.len() == 1 && padding.iter().all(|&sample| sample == 0.0));
    }
}

#[test]
fn long_sound_is_cut_into_the_same_windows_as_a_stream() {
    let (tensors, file) = ([floats("", &[4000])], wav(16_000, 1, 1, 16, 0.6));
    for (hop, count) in [(None, 3), (Some(0.125), 4), (Some(0.5), 2), (Some(9.0), 1)] {
        let mut options = InputOptions::default();
        options.hop_seconds = hop;
        let reader = reader(&tensors, options);
        let whole = values(&reader.read(&file[..], 0).unwrap(), &tensors);
        let streamed = Vec::from_iter(reader.stream(&file[56..], None).unwrap().map(Result::unwrap));
        assert_eq!(
            (whole.len(), Vec::from_iter(streamed.iter().flat_map(|input| values(input, &tensors)))),
            (count, whole)
        );
        let last_start = (count - 1) as f64 * hop.unwrap_or(0.25);
        assert!(matches!(streamed[count - 1].origin, Origin::Sound { start, .. } if start == last_start));
    }
}

#[test]
fn sound_that_cannot_be_used_is_refused_by_cause() {
    let (file, tensors) = (wav(16_000, 1, 1, 16, 0.1), [floats("", &[8000])]);
    assert_refused(read(&file, &[floats("", &[1, 49, 40])]), "does not look like samples");
    assert_refused(read(&file[..2000], &tensors), "cut short");
    assert_refused(read(wav(16_000, 1, 1, 16, 0.0), &tensors), "no samples");
    assert_refused(read(wav(0, 1, 1, 16, 0.1), &tensors), "cannot be decoded");
    assert_refused(read(b"ID3\x04\0\0\0\0\0\0\0\0", &tensors), "MP3 format; convert it to WAV");
    for (at, byte) in (4..56).flat_map(|at| [0, 1, 0x80, 0xff].map(|byte| (at, byte))) {
        let mut damaged = file.clone();
        damaged[at] = byte;
        match read(damaged, &tensors) {
            Ok(windows) => assert_eq!(windows[0].len(), 8000),
            Err(message) => assert!(message.contains("WAV"), "{message}"),
        }
    }
    assert_refused(read(wav(16_000, 32, 1, 16, 0.1), &tensors), "more than 31 channels");
    // As a pipe and an interrupted recorder leave the lengths.
    for byte in [0xff, 0] {
        let mut unfinished = file.clone();
        [4, 52].into_iter().for_each(|at| unfinished[at..][..4].fill(byte));
        assert_eq!(read(unfinished, &tensors), read(&file, &tensors));
    }
}

#[test]
fn a_stream_is_pixels_for_a_picture_and_ends_at_a_partial_frame() {
    let tensors = [TensorInfo::new("", TensorType::Int8, &[1, 1, 1, 3], None)];
    let frames = |bytes: &[u8], format| {
        let stream = reader(&tensors, InputOptions::default()).stream(bytes, format).unwrap();
        Vec::from_iter(
            stream.map(|input| input.map(|input| values(&input, &tensors).concat()).map_err(|error| error.to_string())),
        )
    };
    assert_eq!(
        frames(&[0, 128, 255, 7], None),
        [Ok(vec![-128.0, 0.0, 127.0]), Err("it ends 1 bytes into a frame of 3 bytes".into())]
    );
    assert_eq!(frames(&[0, 128, 255], Some(StreamFormat::Tensors)), [Ok(vec![0.0, -128.0, -1.0])]);
    assert_eq!(frames(&[130; 12], "pixels:2x2".parse().ok()), [Ok(vec![2.0; 3])]);
}
