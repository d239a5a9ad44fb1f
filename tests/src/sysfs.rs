//! Three machines as sysfs trees, for `SYSFS_PATH`.
//!
//! PMU names, types and CPU lists of the Intel machines are those of real profiles. File contents
//! are typical of the drivers.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// Files as `name>content`, separated by spaces.
type Files<'a> = &'a str;

const INTEL_FORMATS: Files = "event>config:0-7 umask>config:8-15 edge>config:18 pc>config:19 inv>config:23 \
    cmask>config:24-31 ldlat>config1:0-15 offcore_rsp>config1:0-63";
const INTEL_EVENTS: Files = "cpu-cycles>event=0x3c instructions>event=0xc0 branch-instructions>event=0xc4 \
    branch-misses>event=0xc5 cache-references>event=0x2e,umask=0x4f cache-misses>event=0x2e,umask=0x41 \
    ref-cycles>event=0x00,umask=0x03 bus-cycles>event=0x3c,umask=0x01";
const UNCORE_FORMATS: Files = "event>config:0-7 umask>config:8-15 edge>config:18 inv>config:23 thresh>config:24-31";
const LINES_TO_MIB: &str = "6.103515625e-5";

/// A tree in a temporary folder.
pub struct FakeSysfs {
    root: TempDir,
}

/// One PMU's folder, to add files to.
pub struct FakePmu {
    pub path: PathBuf,
}

impl FakePmu {
    fn under(self, folder: &str, files: Files) -> FakePmu {
        for (name, content) in files.split_whitespace().map(|file| file.split_once('>').unwrap()) {
            write(&self.path.join(folder).join(name), content);
        }
        self
    }

    pub fn files(self, files: Files) -> FakePmu {
        self.under("", files)
    }

    pub fn formats(self, files: Files) -> FakePmu {
        self.under("format", files)
    }

    pub fn events(self, files: Files) -> FakePmu {
        self.under("events", files)
    }

    pub fn caps(self, files: Files) -> FakePmu {
        self.under("caps", files)
    }

    fn scaled_event(self, name: &str, terms: &str, scale: &str, unit: &str) -> FakePmu {
        self.events(&format!("{name}>{terms} {name}.scale>{scale} {name}.unit>{unit}"))
    }

    fn intel_core(self, model: &str) -> FakePmu {
        self.formats(INTEL_FORMATS).events(INTEL_EVENTS).caps(&format!("branches>32 max_precise>3 pmu_name>{model}"))
    }
}

fn write(path: &Path, content: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!("{content}\n")).unwrap();
}

impl FakeSysfs {
    /// The PMUs that every kernel has, and no CPUs.
    fn bare() -> FakeSysfs {
        let sysfs = FakeSysfs { root: TempDir::new().unwrap() };
        fs::create_dir_all(sysfs.path().join("bus/event_source/devices")).unwrap();
        for (name, kind) in [("software", 1), ("tracepoint", 2), ("breakpoint", 5)] {
            sysfs.pmu(name, kind);
        }
        sysfs
    }

    /// A machine with no hardware PMU.
    pub fn with_cpus(cpus: &str) -> FakeSysfs {
        let sysfs = FakeSysfs::bare();
        for list in ["online", "present", "possible"] {
            write(&sysfs.path().join("devices/system/cpu").join(list), cpus);
        }
        sysfs
    }

    /// No hardware PMU yet, and the CPUs of the running machine, so that events can be opened.
    pub fn with_real_cpus() -> FakeSysfs {
        let sysfs = FakeSysfs::bare();
        symlink("/sys/devices/system", sysfs.path().join("devices/system")).unwrap();
        sysfs
    }

    pub fn path(&self) -> &Path {
        self.root.path()
    }

    /// Adds a PMU behind a symbolic link, as the kernel does, or changes one.
    pub fn pmu(&self, name: &str, kind: u32) -> FakePmu {
        let path = self.path().join("devices").join(name);
        if !path.exists() {
            symlink(format!("../../../devices/{name}"), self.path().join("bus/event_source/devices").join(name))
                .unwrap();
        }
        FakePmu { path }.files(&format!("type>{kind}"))
    }

    fn uncore(&self, name: &str, kind: u32, cpus: &str) -> FakePmu {
        self.pmu(name, kind).files(&format!("cpumask>{cpus}"))
    }

    fn family(&self, name: &str, kinds: std::ops::RangeInclusive<u32>, cpus: &str, fill: impl Fn(FakePmu) -> FakePmu) {
        for (instance, kind) in kinds.enumerate() {
            fill(self.uncore(&format!("uncore_{name}_{instance}"), kind, cpus));
        }
    }

    fn probes(&self, kprobe: Option<u32>, uprobe: u32) {
        if let Some(kind) = kprobe {
            self.pmu("kprobe", kind).formats("retprobe>config:0");
        }
        self.pmu("uprobe", uprobe).formats("retprobe>config:0 ref_ctr_offset>config:32-63");
    }

    fn intel_extras(&self, intel_pt: u32, cstate_core: u32, cores: &str, packages: &str) {
        self.pmu("intel_pt", intel_pt)
            .formats("pt>config:0 cyc>config:1 mtc>config:9 tsc>config:10 branch>config:13 psb_period>config:24-27")
            .caps("psb_cyc>1 mtc_periods>249 cycle_thresholds>3fff num_address_ranges>2");
        self.pmu("msr", 10)
            .formats("event>config:0-63")
            .events("tsc>event=0x00 aperf>event=0x01 mperf>event=0x02 smi>event=0x04");
        for (name, kind, cpus) in [("cstate_core", cstate_core, cores), ("cstate_pkg", cstate_core + 1, packages)] {
            self.uncore(name, kind, cpus)
                .formats("event>config:0-63")
                .events("c6-residency>event=0x02 c7-residency>event=0x03");
        }
    }

    /// A hybrid laptop: 2 performance cores, 8 efficiency cores, 23 PMUs.
    pub fn alder_lake() -> FakeSysfs {
        let sysfs = FakeSysfs::with_cpus("0-11");
        sysfs.pmu("cpu_core", 4).files("cpus>0-3").intel_core("alderlake_hybrid").formats("frontend>config1:0-23").events(
            "slots>event=0x00,umask=0x4 topdown-retiring>event=0x00,umask=0x80 mem-loads>event=0xcd,umask=0x1,ldlat=3 \
             mem-loads-aux>event=0x03,umask=0x82 mem-stores>event=0xcd,umask=0x2",
        );
        sysfs.pmu("cpu_atom", 7).files("cpus>4-11").intel_core("alderlake_hybrid").events(
            "topdown-retiring>event=0xc2,umask=0x0 mem-loads>event=0xd0,umask=0x5,ldlat=3 mem-stores>event=0xd0,umask=0x6",
        );
        sysfs.probes(None, 6);
        sysfs.pmu("intel_bts", 8);
        sysfs.intel_extras(9, 22, "0,2,4-11", "0");
        sysfs.family("cbox", 11..=14, "0", |pmu| pmu.formats(UNCORE_FORMATS));
        sysfs.family("arb", 15..=16, "0", |pmu| pmu.formats(UNCORE_FORMATS));
        sysfs.uncore("uncore_clock", 17, "0").formats("event>config:0-7").events("clockticks>event=0xff");
        sysfs.family("imc", 18..=19, "0", |pmu| pmu.formats("event>config:0-7 chmask>config:8-11 edge>config:18"));
        sysfs.family("imc_free_running", 20..=21, "0", |pmu| {
            pmu.formats("event>config:0-7 umask>config:8-15")
                .scaled_event("data_read", "event=0xff,umask=0x20", LINES_TO_MIB, "MiB")
                .scaled_event("data_write", "event=0xff,umask=0x30", LINES_TO_MIB, "MiB")
        });
        sysfs
            .uncore("i915", 24, "0")
            .formats("i915_eventid>config:0-20")
            .events("actual-frequency>config=0x100000 actual-frequency.unit>M");
        sysfs
    }

    /// Two Skylake sockets: 112 CPUs, 73 PMUs, and a core PMU with no `cpus` file.
    pub fn two_socket_xeon() -> FakeSysfs {
        const SOCKETS: &str = "0,28";
        let sysfs = FakeSysfs::with_cpus("0-111");
        sysfs
            .pmu("cpu", 4)
            .intel_core("skylake")
            .formats("any>config:21 in_tx>config:32 in_tx_cp>config:33 frontend>config1:0-23");
        sysfs.probes(Some(6), 7);
        sysfs.intel_extras(8, 73, "0-55", SOCKETS);
        let mut power = sysfs.uncore("power", 9, SOCKETS).formats("event>config:0-7");
        for (name, terms) in [("cores", "event=0x01"), ("pkg", "event=0x02"), ("ram", "event=0x03")] {
            power = power.scaled_event(&format!("energy-{name}"), terms, "2.3283064365386962890625e-10", "Joules");
        }
        let plain = |pmu: FakePmu| pmu.formats(UNCORE_FORMATS);
        sysfs.family("m2m", 11..=12, SOCKETS, plain);
        sysfs.family("imc", 13..=18, SOCKETS, |pmu| {
            plain(pmu)
                .events("clockticks>event=0x00,umask=0x00")
                .scaled_event("cas_count_read", "event=0x04,umask=0x03", LINES_TO_MIB, "MiB")
                .scaled_event("cas_count_write", "event=0x04,umask=0x0c", LINES_TO_MIB, "MiB")
        });
        sysfs.family("upi", 19..=21, SOCKETS, |pmu| plain(pmu).formats("umask>config:8-15,32-43,45-55"));
        sysfs.family("m3upi", 22..=24, SOCKETS, plain);
        plain(sysfs.uncore("uncore_ubox", 25, SOCKETS));
        sysfs.family("cha", 26..=53, SOCKETS, |pmu| {
            plain(pmu).formats("tid_en>config:19 filter_tid>config1:0-8 filter_state>config1:17-26")
        });
        sysfs.family("iio", 54..=59, SOCKETS, |pmu| {
            plain(pmu).formats("thresh>config:24-35 ch_mask>config:36-43 fc_mask>config:44-46")
        });
        sysfs.family("iio_free_running", 60..=65, SOCKETS, |pmu| {
            let pmu = pmu.formats("event>config:0-7 umask>config:8-15").events("ioclk>event=0xff,umask=0x10");
            pmu.scaled_event("bw_in_port0", "event=0xff,umask=0x20", "3.814697266e-6", "MiB")
        });
        sysfs.family("irp", 66..=71, SOCKETS, plain);
        plain(sysfs.uncore("uncore_pcu", 72, SOCKETS));
        sysfs
    }

    /// Four Cortex-A53 and two Cortex-A72 cores, with uncore PMUs borrowed from other Arm machines.
    pub fn big_little() -> FakeSysfs {
        let sysfs = FakeSysfs::with_cpus("0-5");
        sysfs.probes(Some(6), 7);
        let core = |name, kind, cpus| {
            sysfs
                .pmu(name, kind)
                .files(cpus)
                .formats("event>config:0-15 long>config1:0 rdpmc>config1:1")
                .caps("slots>0x00000000 bus_slots>0x00000000 bus_width>0x00000000")
                .events(
                    "sw_incr>event=0x0000 l1d_cache_refill>event=0x0003 l1d_cache>event=0x0004 \
                     inst_retired>event=0x0008 br_mis_pred>event=0x0010 cpu_cycles>event=0x0011 \
                     mem_access>event=0x0013 bus_cycles>event=0x001d",
                )
        };
        core("armv8_cortex_a53", 8, "cpus>0-3");
        core("armv8_cortex_a72", 9, "cpus>4-5").events("inst_spec>event=0x001b");
        sysfs.pmu("cs_etm", 10).formats("cycacc>config:12 timestamp>config:28 sinkid>config2:0-31");
        sysfs.uncore("arm_dsu_0", 11, "0").files("associated_cpus>0-5").formats("event>config:0-31");
        sysfs.uncore("imx8_ddr0", 12, "0").files("identifier>i.MX8MM").formats("event>config:0-7");
        sysfs.uncore("smmuv3_pmcg_ff88840", 13, "0");
        sysfs.uncore("arm_spe_0", 14, "4-5");
        sysfs
    }
}
