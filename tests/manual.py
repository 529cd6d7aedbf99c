"""Follows a page of the manual as a reader would: python manual.py PAGE, in an empty folder."""

import re
import shlex
import sys
from pathlib import Path

from helpers import TINY_ENCODER, cli, cli_command, run

DEFAULT_ENCODER = "resnet18.a1_in1k"
# These wait for people, or need another machine or files that the reader brings. Only their arguments are checked.
NOT_RUN = re.compile(r"^diagnose (label|serve|worker|deploy|fetch|sync|link)\b|://|/data/|--download")
# What is added to a command, so that the tests can afford it.
SMALLER = {
    r"^diagnose phantom.* --unit series": "--count 3",
    r"^diagnose phantom.* --unit (slide|tile)": "--count 2",
    r"^diagnose phantom.* --task": "--count 90",
    r"^diagnose init": f"--encoder {TINY_ENCODER} --input-size 32",
    r"^diagnose init.* --masks": "--set masks.steps=2 --set masks.input_size=32 --set masks.width=2",
    r"^diagnose init.* --boxes": "--set boxes.steps=2 --set boxes.input_size=32 --set boxes.width=2",
    r"^diagnose (simulate|study)": f"--rounds 1 --encoder {TINY_ENCODER} --set learner.input_size=32",
    r"^diagnose study": "--jobs 1",
    r"^diagnose train": f"--encoder {TINY_ENCODER} --set regimen.steps=2",
    r"^diagnose encoders \w+$": "--sizes 32",
}


def save_random_weights(folder):
    """In place of those that would be downloaded."""
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    for name in (TINY_ENCODER, DEFAULT_ENCODER):
        save_file(timm.create_model(name).state_dict(), folder / f"{name}.safetensors")
    return folder


def check_arguments(arguments):
    command = cli_command()
    while hasattr(command, "commands"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    command.make_context("diagnose", arguments)


def follow(page):
    """Runs the page's Python, and its commands of diagnose and python, in order. Returns how many ran."""
    names, count = {"__name__": "manual"}, 0
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
            count += 1
            continue
        for line in code.replace("\\\n", " ").splitlines():
            words = shlex.split(line, comments=True)
            line = shlex.join(words)
            if words[0] == "diagnose" and NOT_RUN.search(line):
                check_arguments(words[1:])
            elif words[0] == "diagnose":
                more = " ".join(options for pattern, options in SMALLER.items() if re.search(pattern, line))
                cli(*words[1:], *more.split())
                count += 1
            elif words[0] == "python":
                run(sys.executable, *words[1:])
                count += 1
    return count


if __name__ == "__main__":
    import diagnose

    follow(Path(sys.argv[1]))
    print(diagnose.__file__)
