//! The line on which a function is declared.

use std::sync::Arc;

use gimli::{AttributeValue, DebugInfoOffset, Dwarf, Unit, UnitHeader, UnitOffset, UnitRef};
use rustc_hash::FxHashMap;

use super::files::Reader;

/// An inlined call refers to an abstract function, which may refer to a declaration in a class.
const MAX_REFERENCES: usize = 8;

pub(super) struct Declarations {
    main: Units,
    supplement: Option<Units>,
}

impl Declarations {
    pub fn new(dwarf: Arc<Dwarf<Reader>>) -> Self {
        Self { supplement: dwarf.sup.clone().map(Units::new), main: Units::new(dwarf) }
    }

    pub fn line(&mut self, unit: UnitRef<Reader>, mut offset: UnitOffset) -> Option<u32> {
        let is_split = unit.dwarf.file_type == gimli::DwarfFileType::Dwo;
        let mut other_unit: Option<Arc<Unit<Reader>>> = None;
        let mut in_supplement = false;
        for _ in 0..MAX_REFERENCES {
            let entry = other_unit.as_deref().unwrap_or(unit.unit).entry(offset).ok()?;
            if let Some(line) = entry.attr_value(gimli::DW_AT_decl_line) {
                return line.udata_value()?.try_into().ok().filter(|&line| line != 0);
            }
            let reference =
                entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification));
            let target = match reference? {
                AttributeValue::UnitRef(target) => {
                    offset = target;
                    continue;
                }
                AttributeValue::DebugInfoRef(target) if !is_split => target,
                AttributeValue::DebugInfoRefSup(target) => {
                    in_supplement = true;
                    target
                }
                _ => return None,
            };
            let units = if in_supplement { self.supplement.as_mut()? } else { &mut self.main };
            let holder = units.holding(target)?;
            offset = target.to_unit_offset(&holder.header)?;
            other_unit = Some(holder);
        }
        None
    }
}

/// The units of one file, for references that cross them, as link-time optimization makes.
struct Units {
    dwarf: Arc<Dwarf<Reader>>,
    headers: Option<Vec<UnitHeader<Reader>>>,
    parsed: FxHashMap<usize, Option<Arc<Unit<Reader>>>>,
}

impl Units {
    fn new(dwarf: Arc<Dwarf<Reader>>) -> Self {
        Self { dwarf, headers: None, parsed: FxHashMap::default() }
    }

    fn holding(&mut self, target: DebugInfoOffset) -> Option<Arc<Unit<Reader>>> {
        let headers = self.headers.get_or_insert_with(|| self.dwarf.units().map_while(Result::ok).collect());
        let index = headers.partition_point(|header| header.offset().0 <= target.0).checked_sub(1)?;
        self.parsed.entry(index).or_insert_with(|| self.dwarf.unit(headers[index]).ok().map(Arc::new)).clone()
    }
}
