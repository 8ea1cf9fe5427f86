//! Open files that together fill every input, read side by side.

use std::path::{Path, PathBuf};

use edgerun_tasks::{Input, Inputs};

use super::bad_file::BadFile;
use super::group::Group;

/// If one of the files holds a single invocation, such as a photo beside a table, it is used for each of the others'.
#[derive(Default)]
pub(super) struct FileSet {
    members: Vec<Member>,
    /// The groups that it has given.
    count: usize,
}

struct Member {
    path: PathBuf,
    /// The first of the model's inputs that it fills.
    position: usize,
    parts: Inputs<'static>,
    stated_invocations: Option<usize>,
    /// The part that is in use, and which of its invocations.
    current: Option<(Input, usize)>,
    /// The invocations that have been taken from it.
    count: usize,
}

/// Is shown each part as it is read, with its file and the position of its first input.
pub(super) type Observer<'a> = &'a mut dyn FnMut(&mut Input, &Path, usize);

impl FileSet {
    pub(super) fn add(&mut self, path: &Path, parts: Inputs<'static>) {
        let stated_invocations = parts.stated_invocations();
        let position = self.width();
        self.members.push(Member { path: path.into(), position, parts, stated_invocations, current: None, count: 0 });
    }

    /// How many inputs its files fill.
    pub(super) fn width(&self) -> usize {
        self.members.last().map_or(0, |last| last.position + last.parts.width())
    }

    /// Whether the files say that they have no further invocation.
    pub(super) fn is_known_to_end(&self) -> bool {
        self.members.iter().all(|member| member.stated_invocations.is_some_and(|stated| stated <= self.count))
    }

    pub(super) fn next(&mut self, observer: Observer) -> Result<Option<Group>, BadFile> {
        let mut has_more = false;
        for member in &mut self.members {
            // One that has ended after a single invocation keeps that.
            if member.count == self.count {
                has_more |= member.advance(observer)?;
            } else {
                // It has gone on already, before a bad frame of another.
                has_more |= member.count > self.count;
            }
        }
        if !has_more {
            return Ok(None);
        }
        self.count += 1;
        if self.members.iter().any(|member| member.count > 1 && member.count < self.count) {
            return Err(std::mem::take(self).check().expect_err("the counts differ"));
        }
        let mut group = Group::default();
        for member in &self.members {
            let (input, invocation) = member.current.as_ref().expect("a file has a part, or an error");
            group.context.inputs.push(member.path.display().to_string());
            group.add(input, *invocation);
            group.is_streamed |= member.parts.stream_description().is_some();
        }
        if group.is_streamed || self.members.iter().any(|member| member.stated_invocations > Some(1)) {
            group.context.number(self.count - 1);
        }
        Ok(Some(group))
    }

    /// Reads the rest of each file to find any fault, and counts the invocations of the whole set.
    pub(super) fn check(self) -> Result<usize, BadFile> {
        let mut invocations = 1;
        for Member { path, parts, current, count, .. } in self.members {
            let unused = current.map_or(0, |(input, invocation)| input.invocations() - invocation - 1);
            let own = count + unused + parts.check().map_err(|error| BadFile::new(&path, error))?;
            if own.min(invocations) > 1 && own != invocations {
                let cause = format!("it is for {own} invocations, and the file before it for {invocations}");
                return Err(BadFile::new(&path, cause));
            }
            invocations = invocations.max(own);
        }
        Ok(invocations)
    }
}

impl Member {
    /// Goes on to its next invocation, if it has one.
    fn advance(&mut self, observer: Observer) -> Result<bool, BadFile> {
        match &mut self.current {
            Some((input, invocation)) if *invocation + 1 < input.invocations() => *invocation += 1,
            _ => {
                let Some(part) = self.parts.next() else { return Ok(false) };
                let mut input = part.map_err(|error| BadFile::of_part(&self.path, error))?;
                observer(&mut input, &self.path, self.position);
                self.current = Some((input, 0));
            }
        }
        self.count += 1;
        Ok(true)
    }
}
