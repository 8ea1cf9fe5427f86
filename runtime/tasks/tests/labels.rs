//! Label files, in the forms that people have them.

use edgerun_tasks::Labels;

fn names(file: &[u8], classes: usize) -> Vec<String> {
    let labels = Labels::read(file, classes).unwrap();
    (0..classes).map(|index| labels.get(index).unwrap_or("-").to_owned()).collect()
}

#[test]
fn the_usual_forms_give_the_same_labels() {
    let forms = [
        "cat\ntabby, striped\ncafé\n",
        "cat\ntabby, striped\ncafé",
        "\u{feff}cat\r\ntabby, striped\r\ncafé\r\n\r\n",
        "cat\rtabby, striped\rcafé\r",
        "\n cat \n\ntabby, striped\t\n\ncafé\n",
        "0  cat\n1  tabby, striped\n2  café\n",
        "2:café\n0: cat\n\n1\ttabby, striped\n",
        "0,cat\n1,tabby, striped\n2,café\n",
        "\"0\",\"cat\",\n,,\n1,\"tabby, striped\",\n2,café,\n",
    ];
    for text in forms {
        assert_eq!(names(text.as_bytes(), 3), ["cat", "tabby, striped", "café"], "{text:?}");
    }
    for encode in [u16::to_le_bytes, u16::to_be_bytes] {
        let file: Vec<u8> = forms[2].encode_utf16().flat_map(encode).collect();
        assert_eq!(names(&file, 3), ["cat", "tabby, striped", "café"]);
    }
}

#[test]
fn gaps_and_placeholders_keep_their_positions() {
    assert_eq!(names(b"a\n\nn/a\nn/a\nb\n", 5), ["a", "-", "n/a", "n/a", "b"]);
    assert_eq!(names(b"1 a\n3 b\n", 4), ["-", "a", "-", "b"]);
}

#[test]
fn numbers_can_be_names() {
    assert_eq!(names(b"1\n0\n", 2), ["1", "0"]);
    assert_eq!(names(b"30 km/h\n50 km/h\n", 2), ["30 km/h", "50 km/h"]);
}

#[test]
fn errors_name_the_cause() {
    let cases: [(&[u8], &str); 7] = [
        (b"a\nb\n", "there are 2 labels, and the model has 3 classes; check for"),
        (b"0 a\n1 b\n", "there are 2 labels, and the model has 3 classes"),
        (b"0 a\n8 b\n", "there are 9 labels, and the model has 3 classes"),
        (b"0 a\n2 b\n2 c\n", "two labels have the index 2"),
        (b"a\ncaf\xe9\nc\n", "line 2 is not text in UTF-8"),
        (b"a\0\n\0b\0\n\0c\0", "line 1 is not text in UTF-8"),
        (b" \n", "the file is empty"),
    ];
    for (file, expected) in cases {
        let message = Labels::read(file, 3).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    assert!(Labels::read(std::io::repeat(b'a'), 3).unwrap_err().to_string().contains("larger than the limit"));
}
