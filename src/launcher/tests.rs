use super::Variables;

const BATCH: &str = "SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NODEID=0 SLURM_NTASKS=11 SLURM_NTASKS_PER_NODE=4";
const STEP: &str =
    "SLURM_PROCID=9 SLURM_LOCALID=1 SLURM_NODEID=2 SLURM_STEP_NUM_TASKS=11 SLURM_STEP_TASKS_PER_NODE=4(x2),3";
const ONE_TASK: &str = "SLURM_STEP_NUM_TASKS=1 SLURM_STEP_TASKS_PER_NODE=1";
const TORCHRUN: &str = "RANK=5 WORLD_SIZE=16 LOCAL_RANK=5 LOCAL_WORLD_SIZE=8";
const OPEN_MPI: &str = "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_RANK=1 \
                        OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_RANK=3 PMIX_NAMESPACE=prterun-host-1@1";
const HYDRA: &str = "PMI_RANK=2 PMI_SIZE=6 MPI_LOCALRANKID=2 MPI_LOCALNRANKS=6";

/// Asks about a process that has the variables of `layers`, each over those before it.
fn ask<T>(layers: &[&str], question: impl FnOnce(Variables) -> T) -> T {
    let pairs = || layers.iter().flat_map(|layer| layer.split(' ')).filter_map(|pair| pair.split_once('='));
    question(Variables(&|name| pairs().rfind(|pair| pair.0 == name).map(|pair| pair.1.into())))
}

#[test]
fn the_innermost_launcher_gives_the_share_and_the_local_ranks() {
    for (layers, expected) in [
        (&[BATCH, STEP][..], (9, 11, Some(1), 3)),
        (&[BATCH, STEP, "SLURM_PROCID=5 SLURM_NODEID=1"], (5, 11, Some(1), 4)),
        (&[BATCH, STEP, "PMI_RANK=9 PMI_SIZE=11"], (9, 11, Some(1), 3)),
        (&[BATCH, STEP, "PMIX_RANK=9 PMIX_NAMESPACE=slurm.pmix.70.0"], (9, 11, Some(1), 3)),
        (&[BATCH, STEP, "RANK=9 WORLD_SIZE=11"], (9, 11, Some(1), 3)),
        (&[BATCH, "WORLD_SIZE=11", STEP], (9, 11, Some(1), 3)),
        (&[TORCHRUN], (5, 16, Some(5), 8)),
        (&[BATCH, STEP, TORCHRUN], (5, 16, Some(5), 8)),
        (&[BATCH, ONE_TASK, TORCHRUN], (5, 16, Some(5), 8)),
        (&[OPEN_MPI, TORCHRUN], (5, 16, Some(5), 8)),
        (&[OPEN_MPI], (3, 4, Some(1), 2)),
        (&[BATCH, STEP, "PMI_RANK=9 PMI_SIZE=11", OPEN_MPI], (3, 4, Some(1), 2)),
        (&[BATCH, STEP, HYDRA], (2, 6, Some(2), 6)),
        (&[BATCH, STEP, "PMI_RANK=2 PMI_SIZE=6"], (2, 6, None, 1)),
        (&[BATCH, ONE_TASK, "RANK=1 WORLD_SIZE=2"], (1, 2, None, 1)),
    ] {
        let (launch, local_ranks) = ask(layers, |it| (it.launch().unwrap().unwrap(), it.local_ranks()));
        assert_eq!((launch.rank, launch.world_size, launch.local_rank, local_ranks), expected, "{layers:?}");
        assert_eq!(ask(layers, |it| it.launcher_of_several()), Some(launch.launcher), "{layers:?}");
    }
}

#[test]
fn a_single_process_is_not_one_of_several() {
    let alone = "RANK=0 WORLD_SIZE=1 LOCAL_RANK=0";
    for layers in [&[][..], &[BATCH], &[BATCH, ONE_TASK], &["RANK= WORLD_SIZE="], &[BATCH, STEP, alone]] {
        let world_size = ask(layers, |it| it.launch()).unwrap().map_or(1, |launch| launch.world_size);
        assert_eq!(ask(layers, |it| (world_size, it.launcher_of_several(), it.local_ranks())), (1, None, 1));
    }
}

#[test]
fn a_process_that_lightning_spawns_in_a_step_keeps_its_own_local_rank() {
    let launch = ask(&[BATCH, ONE_TASK, "LOCAL_RANK=3 NODE_RANK=0 WORLD_SIZE=4"], |it| it.launch());
    assert_eq!(launch.unwrap().unwrap().local_rank, Some(3));
}

#[test]
fn what_would_need_a_guess_is_refused() {
    for (layers, words) in [
        (&[BATCH, "RANK=0 WORLD_SIZE=11", STEP][..], "rank 0 of 11, but srun made it rank 9 of 11"),
        (&[BATCH, "RANK=0 WORLD_SIZE=1", STEP], "rank 0 of 1, but srun made it rank 9 of 11"),
        (&[BATCH, STEP, "PMIX_RANK=1 PMIX_NAMESPACE=prterun-host-1@1"], "does not tell the world size"),
        (&["PMI_RANK=4 PMI_SIZE=4"], "PMI_RANK is 4, but a PMI launcher has a world size of 4"),
        (&["RANK=-1 WORLD_SIZE=4"], "RANK is \"-1\"; it must be a whole number"),
    ] {
        let message = ask(layers, |it| it.launch()).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
        assert!(ask(layers, |it| it.launcher_of_several()).is_some());
    }
}
