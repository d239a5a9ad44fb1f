//! Gives each location of another format an address, and turns its names into kept names.

use std::sync::Arc;

use itertools::Itertools;
use perfql_formats::{Addressing, Frame, Location, Profile, Text};
use perfql_perfdata::features::{ConvertedObject, KeptNames, Unpadded};
use perfql_symbols::{KeptObject, KeptObjects, ListedCode, ObjectKey, SourceFrame, SourceLine};
use rayon::prelude::*;

pub(super) struct Code {
    pub objects: Vec<ConvertedObject>,
    /// By location: its address, and whether it is in the kernel.
    pub addresses: Vec<(u64, bool)>,
    pub names: KeptNames,
}

impl Code {
    pub fn of(profile: &Profile) -> Code {
        // An object whose offsets lie far apart, as the kernel's do, takes an entry for each part.
        let parts = profile.locations.iter().enumerate().into_group_map_by(|(_, location)| match location {
            Location::Named { object, .. } => (*object, 0),
            Location::Unnamed { object, offset } => (*object, offset - offset % ConvertedObject::SIZE),
        });
        let parts = parts.into_iter().sorted_by_key(|(part, _)| *part).collect_vec();
        let texts = profile.texts.iter().map(|text| Arc::<str>::from(&**text)).collect_vec();
        let placed = parts.par_iter().enumerate().map(|(number, ((object, offset), locations))| {
            let source = &profile.objects[*object as usize];
            let object = ConvertedObject {
                path: Unpadded(profile.text(source.path).into()),
                build_id: source.build_id.clone().unwrap_or_default(),
                is_kernel: source.is_kernel.into(),
                addressing: match source.addressing {
                    Addressing::Names => ConvertedObject::NAMED,
                    _ if !profile.text(source.path).starts_with('/') => ConvertedObject::OPAQUE,
                    Addressing::FileOffsets => ConvertedObject::FILE_OFFSETS,
                    Addressing::FromBase => ConvertedObject::FROM_BASE,
                    Addressing::Opaque => ConvertedObject::OPAQUE,
                },
                offset: *offset,
            };
            let (named, unnamed): (Vec<_>, Vec<_>) = locations.iter().partition_map(|(_, location)| match location {
                Location::Named { frames, .. } => itertools::Either::Left(listed(frames, &texts)),
                Location::Unnamed { offset, .. } => itertools::Either::Right(offset - object.offset),
            });
            if named.is_empty() {
                return (object, None, unnamed);
            }
            let build_id = source.build_id.as_ref().map(hex::encode);
            let key = ObjectKey { path: object.path.0.clone(), build_id, variant: vec![number as u64] };
            let (kept, offsets) = KeptObject::listing(key, named);
            (object, Some(kept), offsets)
        });
        let (mut objects, mut names) = (Vec::new(), KeptObjects::default());
        let mut addresses = vec![(0, false); profile.locations.len()];
        for ((object, kept, offsets), (_, locations)) in placed.collect::<Vec<_>>().into_iter().zip(&parts) {
            for ((location, _), offset) in locations.iter().zip(offsets) {
                addresses[*location] = (ConvertedObject::first_address(objects.len()) + offset, object.is_kernel != 0);
            }
            objects.push(object);
            names.objects.extend(kept);
        }
        Code { objects, addresses, names: KeptNames(names.to_bytes()) }
    }
}

fn listed<'a>(frames: &[Frame], texts: &'a [Arc<str>]) -> ListedCode<'a> {
    let (text, real) = (|text: Text| &texts[text.0 as usize], frames[frames.len() - 1]);
    let source = |frame: &Frame| SourceFrame {
        function: Some(text(frame.function).clone()),
        line: frame.file.zip(frame.line).map(|(file, line)| SourceLine { path: text(file).clone(), line }),
        function_line: frame.start_line,
    };
    ListedCode {
        name: text(real.function),
        signature: real.signature.map(|signature| &**text(signature)),
        frames: frames.iter().map(source).collect(),
    }
}
