//! `bunchline bench`: what this machine can feed.

use std::fmt::{self, Display};
use std::io::IsTerminal;
use std::path::PathBuf;

use bunchline::Device;
use bunchline::bench::{Bench, Bottleneck, DeviceReport, Pci, Report};

use crate::{Result, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// auto, cpu, cuda, cuda:N, or all for each GPU alone and then all together
    #[arg(long, default_value = "auto", value_parser = parse_device)]
    device: Devices,
    /// Exit with 1 unless each GPU, alone, uploads from pinned memory at this rate
    #[arg(long, value_name = "GB/S", value_parser = parse_rate)]
    min_h2d: Option<f64>,
    /// The size of the temporary file that is fed [default: 2GiB, or less on a small machine]
    #[arg(long, value_parser = bunchline::parse_size)]
    size: Option<u64>,
    /// Where that file is made [default: the system's temporary folder]
    #[arg(long, value_name = "FOLDER")]
    temp_dir: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// One device, or all GPUs.
#[derive(Clone)]
struct Devices(Option<Device>);

fn parse_device(text: &str) -> Result<Devices, String> {
    match text {
        "all" => Ok(Devices(None)),
        _ => text.parse().map(|device| Devices(Some(device))).map_err(|_| "use auto, cpu, cuda, cuda:N or all".into()),
    }
}

fn parse_rate(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|rate: &f64| rate.is_finite() && *rate > 0.0).ok_or("use a positive number".into())
}

pub fn run(args: Args) -> Result {
    let mut bench = Bench::default();
    (bench.device, bench.bytes) = (args.device.0, args.size);
    bench.folder = args.temp_dir.unwrap_or(bench.folder);
    let report = bench.run(&|stage| {
        if std::io::stderr().is_terminal() {
            terminal::note(format_args!("{stage} ..."));
        }
    })?;
    report.notes.iter().for_each(|note| terminal::note(format_args!("note: {note}")));
    if args.json { terminal::print_json(&report) } else { terminal::print(Table(&report)) }?;

    let Some(minimum) = args.min_h2d else { return Ok(()) };
    for DeviceReport { device, h2d_gb_per_s, .. } in &report.devices {
        match *h2d_gb_per_s {
            Some(rate) if rate >= minimum => {}
            Some(rate) => return Err(format!("{device} uploads at {rate:.2} GB/s, below --min-h2d {minimum}").into()),
            None => return Err(format!("--min-h2d {minimum} is missed: no GPU was measured").into()),
        }
    }
    Ok(())
}

struct Table<'a>(&'a Report);

impl Display for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Rates in GB/s, from a file of {} in the page cache.", binary(self.0.sample_bytes))?;
        self.0.devices.iter().try_for_each(|device| write_device(f, device))?;
        let Some(together) = &self.0.together else { return Ok(()) };
        write!(f, "\n\n{:<16}{:>10}{:>10}{:>10}", "all together", "pinned", "ring", "alone")?;
        for ((device, pinned), ring) in
            self.0.devices.iter().zip(&together.pinned_gb_per_s).zip(&together.ring_gb_per_s)
        {
            write!(
                f,
                "\n  {:<14}{pinned:>10.1}{ring:>10.1}{:>10.1}",
                device.device,
                device.h2d_gb_per_s.unwrap_or(0.0)
            )?;
        }
        let [pinned, ring] =
            [&together.pinned_gb_per_s, &together.ring_gb_per_s].map(|rates| rates.iter().sum::<f64>());
        write!(f, "\n  {:<14}{pinned:>10.1}{ring:>10.1}", "total")
    }
}

fn binary(bytes: u64) -> String {
    if bytes >= 1 << 20 { format!("{} MiB", bytes >> 20) } else { format!("{} KiB", bytes >> 10) }
}

fn write_pci(f: &mut fmt::Formatter<'_>, pci: &Pci) -> fmt::Result {
    let link = |rate: Option<f64>, lanes: Option<u32>| {
        rate.zip(lanes).map_or("unknown".into(), |(rate, lanes)| format!("{rate} GT/s x{lanes}"))
    };
    write!(
        f,
        "\nPCI {}, NUMA node {}, link {} (maximum {})",
        pci.address,
        pci.numa_node.map_or("unknown".into(), |node| node.to_string()),
        link(pci.current_link_gt_per_s, pci.current_link_lanes),
        link(pci.max_link_gt_per_s, pci.max_link_lanes),
    )
}

fn write_device(f: &mut fmt::Formatter<'_>, report: &DeviceReport) -> fmt::Result {
    write!(f, "\n\n{}{}", report.device, report.name.as_ref().map_or(String::new(), |name| format!(": {name}")))?;
    report.pci.iter().try_for_each(|pci| write_pci(f, pci))?;
    let share = |rate: f64, ceiling: f64| format!("{:.0}%", 100.0 * rate / ceiling);

    if !report.transfers.is_empty() {
        write!(f, "\n\n{:<16}{:>10}{:>10}{:>10}{:>12}", "transfer", "pageable", "pinned", "ring", "of pinned")?;
    }
    for t in &report.transfers {
        let (pageable, pinned, ring) = (t.pageable_gb_per_s, t.pinned_gb_per_s, t.ring_gb_per_s);
        write!(
            f,
            "\n  {:<14}{pageable:>10.1}{pinned:>10.1}{ring:>10.1}{:>12}",
            binary(t.bytes as u64),
            share(ring, pinned)
        )?;
    }

    write!(f, "\n\n{:<16}{:>10}{:>10}", "threads", "read", "to cache")?;
    for t in &report.threads {
        write!(f, "\n  {:<14}{:>10.1}{:>10.1}", t.threads, t.read_gb_per_s, t.upload_gb_per_s)?;
        if let Some(link) = report.h2d_gb_per_s {
            let fills = if report.threads_to_fill_link == Some(t.threads) { ", which fills it" } else { "" };
            write!(f, "{:>10} of the link{fills}", share(t.upload_gb_per_s, link))?;
        }
    }

    let heading = format!("{:>10}{:>10}{:>10}{:>12}", "M rows/s", "rate", "ceiling", "of ceiling");
    let line = |name: &str, rows: f64, rate: f64, ceiling: f64| {
        format!("\n  {name:<18}{:>10.2}{rate:>10.1}{ceiling:>10.1}{:>12}", rows / 1e6, share(rate, ceiling))
    };
    write!(f, "\n\n{:<20}{heading}", "resident gather")?;
    for g in &report.gathers {
        f.write_str(&line(&g.workload, g.rows_per_s, g.gb_per_s, g.ceiling_gb_per_s))?;
    }
    write!(f, "\n\n{:<20}{heading}{:>8}", "streaming", "cores")?;
    let copied = if report.h2d_gb_per_s.is_some() { "ring" } else { "copied" };
    for pair in report.streaming.iter().zip(&report.direct_streaming) {
        for (route, s) in [(copied, pair.0), ("direct", pair.1)] {
            let name = format!("{}, {route}", s.workload);
            write!(f, "{}{:>8.1}", line(&name, s.rows_per_s, s.gb_per_s, s.ceiling_gb_per_s), s.cores)?;
        }
        if !pair.1.direct {
            write!(f, "  (fell back: {})", pair.1.reason)?;
        }
    }
    let stage = match report.bottleneck {
        Bottleneck::Link => "the link to the GPU",
        Bottleneck::Gather => "the gather",
        Bottleneck::Cores => "the cores, on which reading and gathering take turns",
        _ => "the host's copy out of the page cache",
    };
    write!(f, "\n\nBottleneck for streaming: {stage}.")
}
