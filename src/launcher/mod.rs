//! A process's rank, from the variables that its launcher sets.

use crate::error::{Error, Result, quoted};

/// Where a launcher has put this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// The launcher's name, for messages.
    pub launcher: &'static str,
    /// This process's number, from 0.
    pub rank: usize,
    /// The number of processes.
    pub world_size: usize,
    /// Its number among the processes on this machine, where the launcher tells.
    pub local_rank: Option<usize>,
}

impl Launch {
    /// Reads the variables of torchrun, Open MPI, MPICH or Intel MPI, and srun. Of nested launchers the innermost
    /// counts. A process that none of them started gets `None`, also inside an `sbatch` allocation.
    ///
    /// Variables that are malformed or contradict each other, or give a rank but no world size, are an error.
    pub fn detect() -> Result<Option<Self>> {
        Variables(&environment).launch()
    }

    /// The name of the launcher, if one has started other processes beside this one.
    pub fn of_several() -> Option<&'static str> {
        Variables(&environment).launcher_of_several()
    }
}

/// The ranks that share this machine.
pub(crate) fn local_ranks() -> u64 {
    Variables(&environment).local_ranks() as u64
}

fn environment(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

/// The names of a launcher's variables.
struct Launcher {
    name: &'static str,
    rank: &'static str,
    world_size: Option<&'static str>,
    local_rank: Option<&'static str>,
    local_ranks: Option<&'static str>,
}

/// Accelerate and DeepSpeed set these too.
const TORCHRUN: Launcher = Launcher {
    name: "torchrun",
    rank: "RANK",
    world_size: Some("WORLD_SIZE"),
    local_rank: Some("LOCAL_RANK"),
    local_ranks: Some("LOCAL_WORLD_SIZE"),
};
const OPEN_MPI: Launcher = Launcher {
    name: "mpirun",
    rank: "OMPI_COMM_WORLD_RANK",
    world_size: Some("OMPI_COMM_WORLD_SIZE"),
    local_rank: Some("OMPI_COMM_WORLD_LOCAL_RANK"),
    local_ranks: Some("OMPI_COMM_WORLD_LOCAL_SIZE"),
};
/// Hydra, of MPICH and Intel MPI. `srun --mpi=pmi2` sets the first two as well.
const PMI: Launcher = Launcher {
    name: "a PMI launcher",
    rank: "PMI_RANK",
    world_size: Some("PMI_SIZE"),
    local_rank: Some("MPI_LOCALRANKID"),
    local_ranks: Some("MPI_LOCALNRANKS"),
};
/// PMIx tells the rest only to its own client library.
const PMIX: Launcher =
    Launcher { name: "a PMIx launcher", rank: "PMIX_RANK", world_size: None, local_rank: None, local_ranks: None };
/// A batch script has `SLURM_PROCID` and `SLURM_NTASKS` too, but only a step has the `SLURM_STEP_` variables.
const SRUN: Launcher = Launcher {
    name: "srun",
    rank: "SLURM_PROCID",
    world_size: Some("SLURM_STEP_NUM_TASKS"),
    local_rank: Some("SLURM_LOCALID"),
    local_ranks: None,
};

/// A process inherits the variables of all launchers above it, so these are in the order in which they nest.
const INNERMOST_FIRST: [&Launcher; 5] = [&TORCHRUN, &OPEN_MPI, &PMI, &PMIX, &SRUN];

#[derive(Clone, Copy)]
struct Variables<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Variables<'_> {
    fn text(self, name: &str) -> Option<String> {
        (self.0)(name).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    fn number(self, name: Option<&str>) -> Result<Option<usize>> {
        let Some((name, text)) = name.and_then(|name| Some((name, self.text(name)?))) else { return Ok(None) };
        let fault = |_| Error::usage(format!("the variable {name} is {}; it must be a whole number", quoted(&text)));
        text.parse().map(Some).map_err(fault)
    }

    /// The launchers whose variables are set.
    fn launchers(self) -> impl Iterator<Item = &'static Launcher> {
        // Under `srun --mpi=pmix`, Slurm's own variables say the same and more.
        let is_slurms = self.text("PMIX_NAMESPACE").is_some_and(|name| name.starts_with("slurm.pmix."));
        INNERMOST_FIRST.into_iter().filter(move |it| {
            self.text(it.rank).is_some() && it.world_size.map_or(!is_slurms, |name| self.text(name).is_some())
        })
    }

    fn share(self, launcher: &Launcher) -> Result<(usize, usize)> {
        let (name, variable) = (launcher.name, launcher.rank);
        match self.number(Some(variable))?.zip(self.number(launcher.world_size)?) {
            Some((rank, size)) if rank < size => Ok((rank, size)),
            Some((rank, size)) => {
                Err(Error::usage(format!("{variable} is {rank}, but {name} has a world size of {size}")))
            }
            None => Err(Error::usage(format!(
                "{name} has set {variable}, but does not tell the world size; give the rank and the world size yourself"
            ))),
        }
    }

    /// The innermost launcher, and those around it that count the same processes and so can tell more about them.
    fn agreeing(self) -> impl Iterator<Item = &'static Launcher> {
        let share = self.launchers().next().and_then(|innermost| self.share(innermost).ok());
        self.launchers().filter(move |it| share.is_some() && self.share(it).ok() == share)
    }

    fn launch(self) -> Result<Option<Launch>> {
        let mut launchers = self.launchers();
        let Some(innermost) = launchers.next() else { return Ok(None) };
        let (rank, world_size) = self.share(innermost)?;
        // Lightning gives the processes that it spawns a local rank, but no rank.
        let spawned = self.number(TORCHRUN.local_rank)?;
        // Without that, RANK may have been exported once for a whole job, and then be the same in every process.
        if innermost.rank == TORCHRUN.rank
            && spawned.is_none()
            && let Some((outer, (its_rank, its_size))) = launchers.find_map(|it| Some((it.name, self.share(it).ok()?)))
            && its_size > 1
            && (its_rank, its_size) != (rank, world_size)
        {
            return Err(Error::usage(format!(
                "RANK and WORLD_SIZE make this process rank {rank} of {world_size}, but {outer} made it rank \
                 {its_rank} of {its_size}; unset them, or give the rank and the world size yourself"
            )));
        }
        let local_rank = match spawned {
            None => self.agreeing().find_map(|it| self.number(it.local_rank).transpose()).transpose()?,
            spawned => spawned,
        };
        Ok(Some(Launch { launcher: innermost.name, rank, world_size, local_rank }))
    }

    fn launcher_of_several(self) -> Option<&'static str> {
        // The innermost launcher speaks for those around it only if its variables are sound.
        let heard = if self.launch().is_ok() { 1 } else { INNERMOST_FIRST.len() };
        let exceeds = |name, least| self.number(name).is_ok_and(|number| number > Some(least));
        self.launchers().take(heard).find(|it| exceeds(Some(it.rank), 0) || exceeds(it.world_size, 1)).map(|it| it.name)
    }

    fn local_ranks(self) -> usize {
        let told = |launcher: &Launcher| match launcher.name == SRUN.name {
            true => self.tasks_on_this_node(),
            false => self.number(launcher.local_ranks).ok()?,
        };
        std::iter::once(&TORCHRUN).chain(self.agreeing()).filter_map(told).find(|&ranks| ranks > 0).unwrap_or(1)
    }

    /// Slurm lists the nodes' counts as in `4(x2),3`: four tasks on each of two nodes, and three on the next.
    fn tasks_on_this_node(self) -> Option<usize> {
        let mut node = self.number(Some("SLURM_NODEID")).ok()??;
        for entry in self.text("SLURM_STEP_TASKS_PER_NODE")?.split(',') {
            let (tasks, nodes) = entry.trim_end_matches(')').split_once("(x").unwrap_or((entry, "1"));
            match node.checked_sub(nodes.parse().ok()?) {
                Some(later) => node = later,
                None => return tasks.parse().ok(),
            }
        }
        None
    }
}

#[cfg(test)]
mod tests;
