"""Trains nnU-Net on the CPU for a given time, on a folder that `diagnose dataset` wrote, and outlines its test images.

glioma_masks.py runs this with the Python of an environment that has nnunetv2. All is as nnU-Net plans it, but that the
learning rate falls with the time spent. Planning, preprocessing and prediction are not counted, and no time goes on
validation.
"""

import argparse
import json
import os
import time
from pathlib import Path

import torch

DATASET, WORKERS = "Dataset001_Exported", "nnUNet_n_proc_DA"


def set_folders(work: Path, exported: Path) -> None:
    for name in ("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results"):
        (work / name).mkdir(parents=True)
        os.environ[name] = str(work / name)
    (work / "nnUNet_raw" / DATASET).symlink_to(exported.resolve())


def train_and_predict(options: argparse.Namespace) -> dict[str, object]:
    from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.run.run_training import get_trainer_from_args

    cpu = torch.device("cpu")
    os.environ[WORKERS] = "1"
    planning.extract_fingerprint_dataset(1, num_processes=1, check_dataset_integrity=True)
    _, plans = planning.plan_experiment_dataset(1, gpu_memory_target_in_gb=options.memory)
    planning.preprocess_dataset(1, plans, [options.configuration], [1])
    os.environ[WORKERS] = "0"  # so that it augments in this process, whose time is measured
    trainer = get_trainer_from_args(DATASET, options.configuration, "all", plans_identifier=plans, device=cpu)
    trainer.on_train_start()
    trainer.network.train()
    began, steps = time.process_time(), 0
    while (spent := (time.process_time() - began) / options.seconds) < 1:
        trainer.lr_scheduler.step(spent * trainer.num_epochs)
        trainer.train_step(next(trainer.dataloader_train))
        steps += 1
    seconds = time.process_time() - began

    trainer.set_deep_supervision_enabled(False)
    network, planned = trainer.network.eval(), trainer.configuration_manager
    predictor = nnUNetPredictor(
        use_mirroring=options.mirror, perform_everything_on_device=False, device=cpu, allow_tqdm=False
    )
    described = trainer.dataset_json, type(trainer).__name__, trainer.inference_allowed_mirroring_axes
    predictor.manual_initialization(network, trainer.plans_manager, planned, [network.state_dict()], *described)
    (options.work / "predicted").mkdir()
    predictor.predict_from_files_sequential(str(options.exported / "imagesTs"), str(options.work / "predicted"))
    return {"seconds": seconds, "steps": steps, "batch": planned.batch_size, "patch": planned.patch_size}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exported", type=Path)
    parser.add_argument("work", type=Path, help="A new folder, which gets `predicted` and `training.json`.")
    parser.add_argument("configuration", choices=["2d", "3d_fullres"])
    parser.add_argument("seconds", type=float, help="Of CPU time.")
    parser.add_argument("--memory", type=float, help="The gigabytes to plan for. Fewer give smaller, quicker steps.")
    parser.add_argument("--mirror", action="store_true", help="Also predict mirror images, in 4 or 8 times the time.")
    given = parser.parse_args()
    set_folders(given.work, given.exported)
    (given.work / "training.json").write_text(json.dumps(train_and_predict(given)))
