//! From a photo or a sound to its answer, in one call.

mod choice;
mod context;
mod engine;
mod json;
mod options;
mod prediction;
mod source;
mod stream;
mod wake_word;
mod whole_sound;

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use choice::Choice;
pub use context::{Context, Part};
use edgerun_session::{Interrupt, Model, Options, Session};
pub use engine::{Engine, Stage};
pub use json::Ran;
pub use options::{PredictorOptions, TaskChoice};
pub use prediction::Prediction;
pub use source::Source;
pub use stream::Predictions;
pub use wake_word::Manifest;
use wake_word::Trigger;
use whole_sound::WholeSound;

use crate::answer::{Answers, Class, Translator};
use crate::{Error, Findings, Frame, ImageShape, Reader, Selection, Task};

/// A model with its task: it converts an input, runs, and decodes the outputs. The `edgerun` command is built on it.
pub struct Predictor {
    engine: Engine,
    /// What the engine was opened with.
    session_options: Options,
    reader: Reader,
    task: Option<Arc<Task>>,
    selection: Selection,
    trigger: Option<Trigger>,
    /// Those of the invocations that are pending.
    contexts: VecDeque<Context>,
    notes: Vec<String>,
    warnings: Vec<String>,
}

impl Predictor {
    /// Prepares `model`, with the drivers that `options` names. Its [notes](Self::notes) and
    /// [warnings](Self::warnings) are also logged as `tracing` warnings.
    pub fn with_options(model: &Model, options: &PredictorOptions) -> Result<Self, Error> {
        let engine = Engine::of_session(model, Session::with_options(model, &options.session)?);
        let predictor = Self::with_engine(engine, options)?;
        predictor.notes.iter().chain(&predictor.warnings).for_each(|line| tracing::warn!("{line}"));
        Ok(predictor)
    }

    /// Takes the model that `engine` runs.
    #[doc(hidden)]
    pub fn with_engine(engine: Engine, options: &PredictorOptions) -> Result<Self, Error> {
        let Choice { task, trigger, input, notes, warnings } = Choice::make(&engine, options)?;
        let mut selection = options.selection;
        if trigger.is_some() {
            // It needs every score, and applies the threshold itself.
            selection = Selection::default();
        }
        Ok(Self {
            reader: Reader::new(engine.first(), engine.inputs(), input),
            engine,
            session_options: options.session.clone(),
            task: task.map(Arc::new),
            selection,
            trigger,
            contexts: VecDeque::new(),
            notes,
            warnings,
        })
    }

    /// What the outputs mean, with the labels. Without a task, a prediction has only its tensors.
    pub fn task(&self) -> Option<&Task> {
        self.task.as_deref()
    }

    /// What it has guessed about the model, or what could be tried if it has recognized nothing.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// What it has had to leave out, such as labels that do not fit.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The answer for one photo, sound or array.
    ///
    /// A sound that is longer than the model's window gives each class's mean score, or a wake word for each time that it
    /// was heard, with the window of the first. Any other source of several inputs, such as a video, is refused: [`stream`](Self::stream) answers for each.
    pub fn predict<'a>(&mut self, source: impl Into<Source<'a>>) -> Result<Prediction, Error> {
        self.predict_source(source.into())
    }

    fn predict_source(&mut self, source: Source) -> Result<Prediction, Error> {
        let mut jobs = source.open(&self.reader)?.peekable();
        let mut sound: Option<WholeSound> = None;
        loop {
            jobs.next().ok_or(Error::Empty)??.submit_to(self)?;
            let prediction = self.receive(None).expect("one is pending")?;
            match (jobs.peek().is_some(), &mut sound) {
                (false, None) => return Ok(prediction),
                (true, _) if !WholeSound::takes(&prediction) => {
                    return Err(Error::Usage("it holds several inputs; `stream` gives a prediction for each"));
                }
                (_, sound) => sound.get_or_insert_default().add(&prediction),
            }
            if let Some(sound) = sound.take_if(|_| jobs.peek().is_none()) {
                return Ok(sound.finish(prediction, self));
            }
        }
    }

    /// A prediction for each of `sources`, or for each frame, window or row of one, in their order.
    ///
    /// It works on several at once: on every stick, or on one core for each of the predictor's threads. An input that
    /// fails gives an error in its place, and the others go on. Samples that follow each other are one sound. A model
    /// with state starts anew, and takes its inputs one at a time.
    pub fn stream<S>(&self, sources: S) -> Result<Predictions<S::IntoIter>, Error>
    where
        S: IntoIterator<Item: Into<Source<'static>>>,
    {
        Predictions::start(self.spread()?, self.engine.threads(), sources.into_iter())
    }

    fn spread(&self) -> Result<Self, Error> {
        let mut trigger = self.trigger.clone();
        trigger.iter_mut().for_each(Trigger::reset);
        Ok(Self {
            engine: self.engine.spread(&self.session_options)?,
            session_options: self.session_options.clone(),
            reader: self.reader.clone(),
            task: self.task.clone(),
            selection: self.selection,
            trigger,
            contexts: VecDeque::new(),
            notes: Vec::new(),
            warnings: Vec::new(),
        })
    }

    /// Converts inputs as this predictor needs them.
    #[doc(hidden)]
    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    #[doc(hidden)]
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    #[doc(hidden)]
    pub fn engine_mut(&mut self) -> &mut Engine {
        &mut self.engine
    }

    /// Starts on the bytes of each input, unless the engine is full.
    #[doc(hidden)]
    pub fn submit(&mut self, tensors: &[impl AsRef<[u8]>], context: Context) -> Result<(), Error> {
        // One recording must not set off the wake word in the next.
        if let Some(session) = self.engine.session().filter(|_| self.trigger.is_some() && context.begins_a_sound()) {
            session.reset();
        }
        self.engine.submit(&Vec::from_iter(tensors.iter().map(AsRef::as_ref)))?;
        self.contexts.push_back(context);
        Ok(())
    }

    /// Waits for the oldest prediction that is pending, if there is one.
    #[doc(hidden)]
    pub fn receive(&mut self, interrupt: Option<&Interrupt>) -> Option<Result<Prediction, Error>> {
        let context = self.contexts.pop_front()?;
        let invocation = match self.engine.receive(interrupt) {
            Ok(invocation) => invocation,
            Err(error) => return Some(Err(error.into())),
        };
        let outputs = Vec::from_iter(invocation.outputs.iter().map(Vec::as_slice));
        let findings = self.task.as_ref().map(|task| task.decode(&outputs, self.selection));
        let mut answers = findings.as_ref().map_or_else(Answers::default, |findings| self.answers(findings, &context));
        if let Some(trigger) = &mut self.trigger {
            if context.begins_a_sound() {
                trigger.reset();
            }
            let word = answers.classes.take().into_iter().flatten();
            answers.wake_words =
                Some(word.filter_map(|word| Some(Class { score: trigger.hear(word.score)?, ..word })).collect());
        }
        Some(Ok(Prediction {
            context,
            invocation,
            task: self.task.clone(),
            findings,
            answers,
            summaries: OnceLock::new(),
        }))
    }

    fn answers(&self, findings: &Findings, context: &Context) -> Answers {
        let Some(task) = self.task() else { return Answers::default() };
        let whole_input =
            || Frame::whole(self.engine.inputs().first().and_then(ImageShape::of).map_or([1, 1], |shape| shape.size));
        Translator { task, frame: context.frame.unwrap_or_else(whole_input) }.answers(findings, self.selection.top)
    }
}
