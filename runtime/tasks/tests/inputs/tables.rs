use edgerun_session::TensorInfo;
use edgerun_tasks::InputOptions;

use crate::{assert_refused, floats, halves, read, reader, values};

type Rows = Vec<Vec<f64>>;

/// The rows and the warnings, with these `--columns` and this `--decimal` unless they are empty.
fn read_with(file: &str, tensors: &[TensorInfo], columns: &str, mark: &str) -> Result<(Rows, String), String> {
    let mut options = InputOptions::default();
    options.columns = columns.parse().ok();
    options.decimal_mark = mark.parse().ok();
    let input = reader(tensors, options).read(file.as_bytes(), 0).map_err(|error| error.to_string())?;
    Ok((values(&input, tensors), input.warnings.join("\n")))
}

fn read_three(file: &str, columns: &str, mark: &str) -> Result<(Rows, String), String> {
    read_with(file, &[floats("", &[1, 3])], columns, mark)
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

#[test]
fn thousands_are_read_where_the_table_or_the_user_shows_the_decimal_mark() {
    let cases = [
        ("a,b,c\n\"250,000\",\"1,200\",3.5\n", "point"),
        ("a,b,c\n\"250,000\",\"1,200.0\",3.5\n", ""),
        ("a;b;c\n250.000;1.200,00;3,5\n", ""),
        ("250.000\t1.200\t3,5\n", "comma"),
        ("250 000;1\u{a0}200;3,5\n", ""),
        ("250'000,1'200,3.5\n", ""),
    ];
    for (file, mark) in cases {
        assert_eq!(read_three(file, "", mark), Ok((vec![vec![250_000.0, 1200.0, 3.5]], String::new())), "{file}");
    }
    assert_eq!(read_three("\"1,200\",\"0,125\",3\n", "", "").unwrap().0, [[f64::from(1.2_f32), 0.125, 3.0]]);
    assert_eq!(read_three("\"2,500,000\",\"1,200\",3\n", "", "").unwrap().0, [[2_500_000.0, 1200.0, 3.0]]);
}

#[test]
fn a_number_that_can_be_read_in_two_ways_is_refused() {
    for file in ["a,b,c\n\"250,000\",850,3\n", "a\tb\tc\n250,000\t850\t3\n", "a b c\n250,000 850 3\n"] {
        assert_refused(read(file, &[floats("", &[3])]), "line 2: column 1: \"250,000\" could be 250000");
    }
    assert_refused(read("price\n850\n1,200\n", &[floats("", &[1])]), "line 3: column 1: \"1,200\" could be 1200");
    assert_refused(
        read("1;2;3\n12,34,567;5;6\n", &[floats("", &[3])]),
        "line 2: column 1: \"12,34,567\" is not a number",
    );
    assert_refused(read_three("1.5,2,3\n", "", "comma").map(|(rows, _)| rows), "does not agree with --decimal");
}

#[test]
fn a_gap_in_the_first_rows_is_reported_like_any_other() {
    let rows =
        [",,3.0", "NA,NA,1", "NA,NA,NA", "1,,", "1", "?,?,?", "x,y,3", "1kg,2kg,3kg", "null,2,3", "#N/A,#N/A,#N/A"];
    for row in rows {
        assert_refused(read(format!("a,b,c\n{row}\n4,5,6\n"), &[floats("", &[3])]), "line 2:");
    }
    for row in &rows[..6] {
        assert_refused(read(format!("{row}\n4,5,6\n"), &[floats("", &[3])]), "line 1:");
    }
    assert_refused(read("a,b,c\n\"4,5,6\n7,8,9\n", &[floats("", &[3])]), "line 2: a quote is opened");
}

#[test]
fn a_doubtful_line_gets_a_warning_that_names_it() {
    let cases = [
        ("a,b,c\n,,\n4,5,6\n", "line 2 has no values"),
        ("a,b,c\nerr,err,err\n4,5,6\n", "all above line 3 is taken for headings"),
        ("a,b,c\n-,kg,m\n4,5,6\n", "line 2 among them"),
        ("x,y,3\n4,5,6\n", "line 1 among them"),
        ("price,rooms\n4,5,6\n", "line 1 is taken for a title, as its width is 2"),
        ("id,a,b\n4,5,6\n", "line 1: column 1 is taken for values, but may be an index"),
        ("index,a,b,c\n0,4,5,6\n", "line 1: column 1 is left out as an index"),
        (",a,b,c\nTotal,4,5,6\n", "line 2 is taken for values, but says \"Total\""),
        ("4.000\t5\t6\n", "could be 4000"),
        ("4.000;5;6\n", "line 1: \"4.000\" is taken for 4, and could be 4000"),
    ];
    for (file, warning) in cases {
        let (rows, warnings) = read_three(file, "", "").unwrap();
        assert!(rows == [[4.0, 5.0, 6.0]] && warnings.contains(warning), "{file}: {rows:?} {warnings}");
    }
    let warnings = |file| read_three(file, "", "").unwrap().1;
    assert!(warnings("4,5,6\n4,nan,6\nnan,5,6\n").starts_with("line 2: column 2: \"nan\" is not a finite float"));
    assert!(warnings("1,.5,.5\n2,.5,.5\n3,.5,.5\n").contains("counts the rows like an index"));
    assert_eq!(warnings("A title\n\nRI,Na,Mg\n4,5,6\n,,\n\n"), "");
    let swapped = [floats("serving_default_b:0", &[1]), floats("a", &[1])];
    assert!(read_with("a,b\n4,5\n", &swapped, "", "").unwrap().1.contains("column \"a\" goes to the input \"b\""));
}

#[test]
fn an_index_is_never_taken_for_a_value() {
    for file in [",a,b\n0,5,6\n", "\"\",\"a\",\"b\"\n\"1\",5,6\n", "Unnamed: 0,a,b\n0,5,6\n", ",0,1\n0,5,6\n"] {
        assert_refused(read(file, &[floats("", &[3])]), "line 1: column 1 has no name, so it is an index");
        assert_eq!(read(file, &[floats("", &[2])]).unwrap(), [[5.0, 6.0]], "{file}");
    }
    assert_eq!(read(",a,b\n2026-01-02,5,6\n", &[floats("", &[2])]).unwrap(), [[5.0, 6.0]]);
    assert_eq!(read_three(",a,b\n0,5,6\n", "1-", "").unwrap().0, [[0.0, 5.0, 6.0]]);
}

#[test]
fn columns_are_chosen_by_heading_or_position() {
    let rows = "2026-01-02 10:00,1.5,2,3,\"cat; \"\"big\"\",\nold\"\n2026-01-03 11:00,4,5,6,\n";
    let headed = format!("Lab 7\nTime,x,y,\"z, mm\",label\n{rows}");
    let commented = format!("# time,x,y,z,label\n{rows}");
    for (file, columns) in
        [(&*headed, "X,y,\"z, mm\""), (&headed, "2-4"), (&headed, "x,3,4"), (rows, "2,3-4"), (&commented, "x,y,z")]
    {
        let expected = vec![vec![1.5, 2.0, 3.0], vec![4.0, 5.0, 6.0]];
        assert_eq!(read_three(file, columns, ""), Ok((expected, String::new())), "{columns}");
    }
    assert_eq!(read_three("t;a;b;c\nnow;1,5;2;3\n", "c,b,a", "").unwrap().0, [[3.0, 2.0, 1.5]]);
    assert_eq!(read_three("t a b c\nnow 1 2 3\n", "2-", "").unwrap().0, [[1.0, 2.0, 3.0]]);

    let faults = [
        (&*headed, "x,y,w", "line 2: no column is headed \"w\""),
        (&headed, "x,y", "line 2: 2 columns are chosen, and each invocation takes 3"),
        (&headed, "4-6", "there is no column 6"),
        (&headed, "1-3", "line 3: column 1: \"2026-01-02 10:00\" is not a number"),
        ("a,b,b\n1,2,3\n", "a,b,a", "columns 2 and 3 are both headed \"b\""),
        ("name,a,b,c\nSmith, 7,1,2,3\n", "a,b,c", "line 2: the row has 5 cells, and the table has 4 columns"),
    ];
    for (file, columns, cause) in faults {
        assert_refused(read_three(file, columns, "").map(|(rows, _)| rows), cause);
    }
    assert!(
        ["", "0", "3-2", "a,,b", "1-99999999999"].iter().all(|list| list.parse::<edgerun_tasks::Columns>().is_err())
    );
}

#[test]
fn an_endless_line_is_refused() {
    let endless = std::io::Read::chain(&b"1,2,3\n"[..], std::io::repeat(b'7'));
    let rows = reader(&[floats("", &[3])], InputOptions::default()).open(endless, 0).unwrap();
    assert!(rows.check().unwrap_err().to_string().starts_with("line 2: it is longer than the limit"));
}

#[test]
fn the_delimiter_is_that_of_the_whole_line_even_for_one_value() {
    let single = |file, columns| read_with(file, &[floats("", &[1])], columns, "").map(|(rows, _)| rows);
    let cases = [
        ("adc,label\n5,1\n25,0\n", "1"),
        ("5,100,200\n25,100,200\n", "1"),
        ("5 100 200\n25 100 200\n", "1"),
        ("Jan 7 2024,5\nJan 8 2024,25\n", "2"),
        (",0\n0,5\n1,25\n", ""),
        ("\"x\"\n\"1\" 5\n\"2\" 25\n", ""),
        ("\"x\" \"y\"\n\"first car\" 5 6\n\"second car\" 25 7\n", "x"),
    ];
    for (file, columns) in cases {
        assert_eq!(single(file, columns), Ok(vec![vec![5.0], vec![25.0]]), "{file}");
    }
    for first_row in ["Jan 5 2024,", "Sensor 1 A,err", "12:00,ERR"] {
        let file = format!("date,temp\n{first_row}\nJan 6 2024,8.5\n");
        let outcome = read_with(&file, &[floats("", &[1])], "2", "");
        assert!(outcome.as_ref().map_or_else(|error| error, |(_, warning)| warning).contains("line 2"), "{outcome:?}");
    }
}

#[test]
fn what_only_looks_like_a_row_is_not_one() {
    for (file, columns) in [("Run 1 2 3\na,b,c\n4.5,5,6\n", ""), ("0,1,2,label\n4.5,5,6,cat\n", "1-3")] {
        assert_eq!(read_three(file, columns, "").unwrap().0, [[4.5, 5.0, 6.0]], "{file}");
    }
    assert!(
        read_three("name,2019,2020,2021\nx,4,5,6\n", "2-", "").unwrap().1.starts_with("line 1 is taken for values")
    );
    assert!(read_with("0\n1.5\n", &[floats("", &[1])], "", "").unwrap().1.starts_with("line 1 is taken for a value"));
    assert_refused(read(",Unnamed: 0,a,b\n0,0,5,6\n", &[floats("", &[3])]), "column 2 has no name");
}

#[test]
fn a_later_row_can_show_the_decimal_mark() {
    assert_eq!(read_three("1,250\t2\t3\n0,5\t1\t2\n", "", "").unwrap().0, [[1.25, 2.0, 3.0], [0.5, 1.0, 2.0]]);
    assert_eq!(read_three("1,250\t2\t3\n1,000.5\t1\t2\n", "", "").unwrap().0, [[1250.0, 2.0, 3.0], [1000.5, 1.0, 2.0]]);
}
