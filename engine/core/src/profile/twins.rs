//! Deduplicates a listing: a recording and its packed copy ("twins") are one run, so only one of them is kept.
//!
//! Packing preserves a run's event ids, host name and samples, which identify it. To open few files, the listing is
//! first split into small groups of possible twins, by a peek at each local file or by each S3 key.

use std::hash::{Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, OnceLock};
use std::{io, thread};

use itertools::Itertools;
use parking_lot::Mutex;
use perfql_perfdata::{FlawKind, Glance};
use perfql_profile::{FileError, FileErrorKind};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};

use super::cache::{ProfileCache, Version};
use super::handle::ProfileHandle;
use super::open::Profile;
use super::path::{ProfilePath, folder_labels};

/// Groups are checked concurrently, because S3 has high latency but serves many requests at once.
const GROUPS_AT_ONCE: usize = 8;

/// Caches what was read from each file of the last listing.
#[derive(Default)]
pub(super) struct Twins(Mutex<FxHashMap<ProfilePath, Arc<Listed>>>);

struct Listed {
    place: ProfilePath,
    version: Option<Version>,
    bytes: u64,
    glance: Option<Glance>,
    header: OnceLock<HeaderFacts>,
    /// The hash of all samples, and of the first sample only.
    sample_hashes: [OnceLock<u64>; 2],
}

struct HeaderFacts {
    is_packed: bool,
    is_cut_short: bool,
    keeps_names: bool,
    hostname: Option<String>,
    sample_times: Option<(u64, u64)>,
}

#[derive(PartialEq, Eq, Hash)]
enum Group<'a> {
    FirstEventId(Option<u64>),
    Stem(&'a str),
}

#[derive(PartialEq, Eq, Hash)]
enum Run<'a> {
    Timed(&'a Option<String>, Option<(u64, u64)>),
    Sampled(&'a Option<String>, u64),
    /// The hash of the first sample, for a truncated file, which has lost its host name and its last samples.
    Begun(u64),
}

impl Twins {
    /// Removes each profile from `places` whose run another profile there already covers.
    pub fn leave_out(&self, places: &mut Vec<ProfilePath>, cache: &Arc<ProfileCache>) -> Result<(), FileError> {
        if places.len() < 2 {
            return Ok(());
        }
        let known = self.0.lock().clone();
        let files: Vec<_> = places.par_iter().with_min_len(64).map(|it| Listed::new(it, known.get(it))).collect();
        *self.0.lock() = files.iter().map(|file| (file.place.clone(), file.clone())).collect();
        let groups = files.iter().filter_map(|file| Some((file.group()?, &**file))).into_group_map();
        let groups = groups.into_values().filter(|group| may_hold_twins(group)).collect_vec();
        if groups.is_empty() {
            return Ok(());
        }
        cache.forget_changed_files();
        let needless = thread::scope(|scope| {
            let search = |groups: &'_ [Vec<&'_ Listed>]| -> Result<Vec<ProfilePath>, FileError> {
                groups.iter().map(|group| needless_in(group, cache)).flatten_ok().collect()
            };
            let shares = groups.chunks(groups.len().div_ceil(GROUPS_AT_ONCE));
            let spawn = |share| (share, thread::Builder::new().spawn_scoped(scope, move || search(share)));
            let join = |(share, thread): (_, io::Result<thread::ScopedJoinHandle<_>>)| match thread {
                Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                Err(_) => search(share),
            };
            shares.map(spawn).collect_vec().into_iter().map(join).flatten_ok().collect::<Result<FxHashSet<_>, _>>()
        })?;
        places.retain(|place| !needless.contains(place));
        Ok(())
    }
}

impl Listed {
    fn new(place: &ProfilePath, known: Option<&Arc<Listed>>) -> Arc<Listed> {
        let location = place.location();
        let file = place.object.is_none().then(|| location.metadata().ok()).flatten();
        let version = file.as_ref().map(Version::from);
        if let Some(known) = known.filter(|known| known.version == version) {
            return known.clone();
        }
        // Do not peek into a pipe, which can be read only once.
        let file = file.filter(|file| file.is_file() || file.is_dir());
        let (bytes, glance) = file.map_or((0, None), |file| (file.size(), perfql_profile::glance(&location)));
        let (header, sample_hashes) = Default::default();
        Arc::new(Listed { place: place.clone(), version, bytes, glance, header, sample_hashes })
    }

    /// The name without the suffixes that `pack` replaces or adds.
    fn stem(&self) -> &str {
        let name = &self.place.name;
        name.strip_suffix(".data").unwrap_or(name).trim_end_matches(".packed")
    }

    fn group(&self) -> Option<Group<'_>> {
        match self.place.object {
            Some(_) => Some(Group::Stem(self.stem())),
            None => Some(Group::FirstEventId(self.glance?.first_event_id)),
        }
    }

    /// Reads a value from the file, and caches it in `kept`. `None` if a scan would not count the file either.
    fn read<'a, T>(
        &self,
        kept: &'a OnceLock<T>,
        cache: &Arc<ProfileCache>,
        read: impl FnOnce(&Profile) -> Result<T, FileError>,
    ) -> Result<Option<&'a T>, FileError> {
        if let Some(value) = kept.get() {
            return Ok(Some(value));
        }
        let profile = ProfileHandle::new(cache, self.place.clone()).get();
        match profile.and_then(|profile| read(&profile).and_then(|value| profile.check_own_files().map(|()| value))) {
            Ok(value) => Ok(Some(kept.get_or_init(|| value))),
            // An I/O error may be transient. If the scan then read the file, the run would count twice.
            Err(error) if matches!(error.kind, FileErrorKind::Io(_) | FileErrorKind::Spill) => {
                if cache.options().skips_unreadable { Ok(None) } else { Err(error) }
            }
            Err(_) => Ok(None),
        }
    }
}

impl HeaderFacts {
    fn of(profile: &Profile) -> HeaderFacts {
        let (features, flaws) = (profile.features(), &profile.header().flaws);
        HeaderFacts {
            is_packed: features.packed_from.is_some(),
            is_cut_short: flaws.iter().any(|flaw| matches!(flaw.kind, FlawKind::Unfinished | FlawKind::Truncated)),
            keeps_names: features.kept_names.is_some(),
            hostname: features.hostname.clone(),
            sample_times: features.sample_time.as_ref().map(|it| (it.first, it.last)).filter(|(first, _)| *first > 0),
        }
    }

    /// Higher for a file that holds more information about its run.
    fn rank(&self) -> impl Ord + use<> {
        (!self.is_cut_short, self.keeps_names, !self.is_packed)
    }
}

/// Whether a group is worth opening. Files of equal size are plain copies, which count as separate runs.
fn may_hold_twins(group: &[&Listed]) -> bool {
    let has_compressed = group.iter().any(|file| file.glance.is_none_or(|glance| glance.is_compressed));
    let are_alike = group.iter().map(|file| (file.bytes, file.glance)).all_equal();
    has_compressed && (!are_alike || !group.iter().map(|file| file.stem()).all_unique())
}

fn needless_in(group: &[&Listed], cache: &Arc<ProfileCache>) -> Result<Vec<ProfilePath>, FileError> {
    let mut files = Vec::new();
    for &file in group {
        files.extend(file.read(&file.header, cache, |it| Ok(HeaderFacts::of(it)))?.map(|header| (file, header)));
    }
    let packed = files.iter().filter(|(_, header)| header.is_packed).count();
    if packed == 0 || packed == files.len() && files.iter().map(|(file, _)| file.stem()).all_unique() {
        return Ok(Vec::new());
    }
    let is_cut_short = files.iter().any(|(_, header)| header.is_cut_short);
    let is_timed = !is_cut_short && files.iter().all(|(_, header)| header.sample_times.is_some());
    let mut runs: FxHashMap<Run, Vec<_>> = FxHashMap::default();
    for (file, header) in files {
        let run = if is_timed {
            Run::Timed(&header.hostname, header.sample_times)
        } else {
            let kept = &file.sample_hashes[usize::from(is_cut_short)];
            let most = if is_cut_short { 1 } else { usize::MAX };
            let Some(&hash) = file.read(kept, cache, |it| hash_of_samples(it, most))? else { continue };
            if is_cut_short { Run::Begun(hash) } else { Run::Sampled(&header.hostname, hash) }
        };
        runs.entry(run).or_default().push((file, header));
    }
    let needless = Vec::from_iter(runs.into_values().flat_map(needless_of_one_run).map(|file| file.place.clone()));
    needless.iter().for_each(|place| cache.close(&cache.slot(place)));
    Ok(needless)
}

/// The redundant files of one run. As many stay as there are unpacked originals, so packing changes no total. A packed
/// file replaces an original if it ranks higher and its path has the same labels.
fn needless_of_one_run<'a>(mut files: Vec<(&'a Listed, &HeaderFacts)>) -> Vec<&'a Listed> {
    files.sort_by_key(|(file, header)| (std::cmp::Reverse(header.rank()), file.place.name.len()));
    if files.iter().all(|(_, header)| header.is_packed) {
        let mut stems = FxHashSet::default();
        return files.into_iter().map(|(file, _)| file).filter(|file| !stems.insert(file.stem())).collect();
    }
    let by_labels = files.into_iter().into_group_map_by(|(file, _)| folder_labels(&file.place.path));
    let surplus = |files: Vec<(&'a Listed, &HeaderFacts)>| {
        let originals = files.iter().filter(|(_, header)| !header.is_packed).count();
        files[originals..].iter().map(|(file, _)| *file).collect_vec()
    };
    by_labels.into_values().flat_map(surplus).collect()
}

/// Hashes the first `most` samples, using only fields that packing preserves.
fn hash_of_samples(profile: &Profile, most: usize) -> Result<u64, FileError> {
    let (index, mut hasher) = (profile.index()?, FxHasher::default());
    let records = index.blocks.iter().flat_map(|block| index.data.records(block));
    for (event, sample) in records.filter_map(|(_, record)| index.data.sample(&record)).take(most) {
        (event, sample.time(), sample.tid(), sample.ip(), sample.period()).hash(&mut hasher);
    }
    Ok(hasher.finish())
}
