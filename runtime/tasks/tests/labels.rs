//! Label files, in the forms that people have them.

use edgerun_tasks::Labels;

fn names(file: &[u8], classes: usize) -> Vec<String> {
    let labels = Labels::read(file, Some(classes)).unwrap();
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
        "class,label\ncafé,2\ncat,0\n\"tabby, striped\",1\n",
        "café: 2\ncat: 0\ntabby, striped: 1\n",
        "- cat\n- tabby, striped\n- café\n",
        "1 cat\n2 tabby, striped\n3 café\n",
        "Labels\ncat\ntabby, striped\ncafé\n",
        "index,mid,display_name\n0,/m/1,cat\n1,/m/2,\"tabby, striped\"\n2,/m/3,café\n",
        "My classes;\n;\nName;ID\ncafé;2\ncat;0\ntabby, striped;1\n",
        r#"["cat", "tabby, striped", "caf\u00e9"]"#,
        "[\n\t\"cat\",\n\t\"tabby, striped\",\n\t\"café\"\n]",
        r#"{"id2label": {"2": "café", "0": "cat", "1": "tabby, striped"}}"#,
        r#"{"cat": 0, "tabby, striped": 1, "café": 2}"#,
        "{0: 'cat',\n 1: 'tabby, striped',\n 2: 'café'}",
        "# A data set\npath: x\nnames:\n  0: cat\n  1: tabby, striped\n  2: café\n",
        "```json\n[\"cat\", \"tabby, striped\", \"café\"]\n```\n",
        "nc: 3\nnames: [cat, 'tabby, striped', café]\n",
        "item {\n name: '/m/1'\n id: 1\n display_name: \"cat\"\n}\nitem{id:3,name:'café'} # last\nitem { id: 2 name: 'tabby, striped' }",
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
    assert_eq!(names(b"0ohm\n1kohm\n2kohm\n", 3), ["0ohm", "1kohm", "2kohm"]);
    assert_eq!(names(b"[PAD]\nname\n", 2), ["[PAD]", "name"]);
}

#[test]
fn errors_name_the_cause() {
    let cases: [(&[u8], &str); 12] = [
        (b"0 a\n1 b\n2 c\n3 d\n", "there are 4 labels"),
        (b"[\"a\", \"b\"", "the labels cannot be read"),
        (b"a: &a [x]\nnames: *a", "aliases are not supported"),
        (b"item { id: 1 }", "item 1 lacks an id or a name"),
        (b"item { id: 1 name: \"\xc3\xa9", "not closed"),
        (b"a\nb\n", "there are 2 labels, and the model has 3 classes; check for"),
        (b"0 a\n1 b\n", "there are 2 labels, and the model has 3 classes"),
        (b"0 a\n8 b\n", "there are 9 labels, and the model has 3 classes"),
        (b"0 a\n2 b\n2 c\n", "two labels have the index 2"),
        (b"a\ncaf\xe9\nc\n", "line 2 is not text in UTF-8"),
        (b"a\0\n\0b\0\n\0c\0", "line 1 is not text in UTF-8"),
        (b" \n", "the file is empty"),
    ];
    for (file, expected) in cases {
        let message = Labels::read(file, Some(3)).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    assert!(Labels::read(std::io::repeat(b'a'), None).unwrap_err().to_string().contains("larger than the limit"));
}

#[test]
fn a_leading_background_or_a_footnote_is_left_out_with_a_warning() {
    let cases = [
        ("background\ncat\ndog\nowl\n", "\"background\", is left out"),
        ("0 __background__\n1 cat\n2 dog\n3 owl\n", "is left out"),
        ("cat\ndog\nowl\n\n255 marks the pixels\nthat are ignored.\n", "from line 5 on is taken for a footnote"),
        ("0 cat\n1 dog\n2 owl\n\nSee above\n", "from line 5 on"),
        ("background\ncat\ndog\nowl\n\nA note\n\nAnd one more\n", "from line 6 on"),
        ("0cat\n1dog\n2owl\n3\n4and 255 marks the pixels that are ignored\n", "from line 5 on"),
    ];
    for (text, warning) in cases {
        assert_eq!(names(text.as_bytes(), 3), ["cat", "dog", "owl"], "{text:?}");
        let labels = Labels::read(text.as_bytes(), Some(3)).unwrap();
        assert!(labels.warnings().join("\n").contains(warning), "{text:?}: {:?}", labels.warnings());
    }
    assert!(Labels::read(&b"background\ncat\ndog\n"[..], Some(3)).unwrap().warnings().is_empty());
    assert!(Labels::read(&b"ant\ncat\ndog\nowl\n"[..], Some(3)).is_err());
    // Where the number of classes is not known, a sentence is no class.
    let labels = Labels::read(&b"cat\n\nand 255 marks the pixels that are ignored\n"[..], None).unwrap();
    assert_eq!([0, 2].map(|index| labels.get(index)), [Some("cat"), None]);
}
