//! Stack traces, threads and classes. Their keys hold for one chunk.

use rustc_hash::FxHashMap;

use super::chunk::Value;
use super::names::{class_name, parameters};
use crate::error::Error;
use crate::model::{Frame, Profile};
use crate::stacks::DEEPEST;

#[derive(Default)]
pub(super) struct Resolved {
    stacks: FxHashMap<i64, u32>,
    /// By method, line and type of frame.
    locations: FxHashMap<[Option<i64>; 3], u32>,
    threads: FxHashMap<i64, u32>,
    class_tags: FxHashMap<i64, u32>,
}

impl Resolved {
    pub fn stack(&mut self, event: Value, key: i64, profile: &mut Profile) -> Result<u32, Error> {
        if let Some(known) = self.stacks.get(&key) {
            return Ok(*known);
        }
        let Some(trace) = event.get("stackTrace") else { return Ok(0) };
        let locations = Vec::from_iter(trace.items("frames").take(DEEPEST + 1).map(|frame| {
            let key = ["method", "lineNumber", "type"].map(|field| frame.integer(field));
            *self.locations.entry(key).or_insert_with(|| location(frame, profile))
        }));
        let stack = profile.stacks.add(&locations, trace.integer("truncated") == Some(1))?;
        Ok(*self.stacks.entry(key).or_insert(stack))
    }

    /// A virtual thread has no id of the system, and often no name.
    pub fn thread(&mut self, event: Value, (field, key): (&str, i64), pid: Option<i64>, profile: &mut Profile) -> u32 {
        *self.threads.entry(key).or_insert_with(|| {
            let thread = event.get(field);
            let name = thread.and_then(|it| it.text("javaName").filter(|name| !name.is_empty()).or(it.text("osName")));
            profile.add_thread(pid, thread.and_then(|it| it.integer("osThreadId")), &name.unwrap_or_default())
        })
    }

    /// The tag `class`: that of an allocated object, or of a lock.
    pub fn tags(&mut self, event: Value, field: &str, profile: &mut Profile) -> u32 {
        let Some(key) = event.integer(field) else { return 0 };
        *self.class_tags.entry(key).or_insert_with(|| match event.get(field).and_then(|class| class.text("name")) {
            Some(name) => {
                let tag = (profile.add_text("class"), profile.add_text(&class_name(&name)));
                profile.add_tags(&mut [tag])
            }
            None => 0,
        })
    }
}

/// The JIT compiler inlines a method in some samples and not in others, so every frame counts as a real one.
fn location(frame: Value, profile: &mut Profile) -> u32 {
    let (method, kind) = (frame.get("method"), frame.text("type").unwrap_or_default());
    let name = method.and_then(|method| method.text("name")).unwrap_or("[unknown]".into());
    let class = method.and_then(|method| method.get("type")?.text("name")).unwrap_or_default();
    let descriptor = method.and_then(|method| method.text("descriptor")).unwrap_or_default();
    // async-profiler gives native code its library as the class, and this descriptor.
    if class.is_empty() || descriptor == "()L;" || ["C++", "Kernel"].contains(&&*kind) {
        let is_kernel = kind == "Kernel";
        let object = profile.add_named_object(if is_kernel { "[kernel.kallsyms]" } else { &class }, is_kernel);
        let function = profile.add_text(name.trim_end_matches("_[k]"));
        return profile.add_frame(object, Frame::of(function));
    }
    let class = class_name(&class);
    let function = format!("{class}.{name}");
    // The format has no file names. Most classes are in the file of their outermost class.
    let file = format!("{}.java", class.split('$').next().unwrap_or_default().replace('.', "/"));
    let frame = Frame {
        signature: parameters(&descriptor).map(|parameters| profile.add_text(&format!("{function}{parameters}"))),
        file: Some(profile.add_text(&file)),
        line: frame.integer("lineNumber").and_then(|line| u32::try_from(line as i32).ok()).filter(|line| *line > 0),
        ..Frame::of(profile.add_text(&function))
    };
    let object = profile.add_named_object("", false);
    profile.add_frame(object, frame)
}
