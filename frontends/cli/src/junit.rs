//! What the reports in JUnit's XML share.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus};

use crate::terminal::printable;

pub fn case(model: &str, name: &str, passed: bool, message: &str) -> TestCase {
    let mut status =
        if passed { TestCaseStatus::success() } else { TestCaseStatus::non_success(NonSuccessKind::Failure) };
    status.set_message(printable(message));
    let mut case = TestCase::new(printable(name), status);
    case.set_classname(printable(model));
    case
}
