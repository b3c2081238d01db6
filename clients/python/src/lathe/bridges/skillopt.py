"""SkillOpt's trainer, with a component as its skill: `python -m lathe.bridges.skillopt`."""

import argparse
import contextlib
import json
import random
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import skillopt.prompts
from skillopt.engine.trainer import ReflACTTrainer
from skillopt.envs.base import EnvAdapter

from lathe import Candidate, LatheError, QuotaSpent, Session
from lathe.bridges import score_rewrite

#: What SkillOpt asks of every reply. It cannot be told otherwise.
OUTPUT_TOKENS = 16_384


class Environment(EnvAdapter):
    """Has SkillOpt's rollouts run as cells. An environment is a list of ids of rows."""

    analyst_workers = 4
    failure_only = False
    minibatch_size = 8
    edit_budget = 4

    def __init__(self, session: Session, component: str) -> None:
        self._session, self._component = session, component

    def build_train_env(self, batch_size: int, seed: int, **_: Any) -> list[str]:
        return random.Random(seed).sample(self._session.train, batch_size)

    def build_eval_env(self, env_num: int, split: str, seed: int, **_: Any) -> list[str]:
        return self._session.selection

    def get_task_types(self) -> list[str]:
        return ["row"]

    def rollout(
        self, env_manager: list[str], skill_content: str, out_dir: str, **_: Any
    ) -> list[dict[str, Any]]:
        candidate = Candidate({self._component: skill_content})
        entries = score_rewrite(self._session, candidate, env_manager, traces=True)
        results = []
        for row, entry in zip(env_manager, entries, strict=True):
            # Its analysts read each rollout from a file.
            folder = Path(out_dir, "predictions", row.replace("/", "-"))
            folder.mkdir(parents=True, exist_ok=True)
            turns = [
                {"role": "assistant", "content": entry.reply},
                {"role": "system", "content": entry.feedback},
            ]
            (folder / "conversation.json").write_text(json.dumps(turns))
            results.append(
                {
                    "id": folder.name,
                    "hard": int(entry.score == 1),
                    "soft": entry.score,
                    "n_turns": 1,
                    "task_type": "row",
                    "task_description": "\n".join(map(": ".join, sorted(entry.fields.items()))),
                    "fail_reason": entry.feedback if entry.score < 1 else "",
                }
            )
        return results


def train(session: Session, component: str, batch_size: int, folder: Path) -> Candidate:
    start, best = folder / "start.md", folder / "best_skill.md"
    start.write_text(session.baseline[component])
    batch_size = min(batch_size, len(session.train))
    # A step may find nothing to try, so there are enough of them for batches alone to spend it all.
    epochs = -(-session.task.quota // len(session.train))
    config = {
        "out_root": str(folder),
        "skill_init": str(start),
        "seed": session.task.seed,
        "azure_openai_auth_mode": "openai_compatible",
        "azure_openai_endpoint": session.base_url,
        "azure_openai_api_key": session.token,
        "optimizer_model": "optimizer",
        "target_model": "unused",
        "num_epochs": epochs,
        "train_size": len(session.train),
        "batch_size": batch_size,
        "accumulation": 1,
        "merge_batch_size": 8,
        "analyst_workers": Environment.analyst_workers,
        "edit_budget": Environment.edit_budget,
        "gate_metric": "soft",
        "sel_env_num": len(session.selection),
        "eval_test": False,
    }
    with contextlib.suppress(QuotaSpent):
        ReflACTTrainer(config, Environment(session, component)).train()
    return Candidate({component: (best if best.exists() else start).read_text()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--component", help="the one to train [default: the longest]")
    parser.add_argument("--batch-size", type=int, default=16, help="training rows a step")
    parser.add_argument("--prompts", type=Path, help="a folder with SkillOpt's own prompts")
    args = parser.parse_args()

    session = Session("skillopt", version("skillopt"))
    if session.task.max_output_tokens < OUTPUT_TOKENS:
        raise LatheError(f"SkillOpt needs an optimizer.max_output_tokens of {OUTPUT_TOKENS}")
    component = args.component or max(session.baseline, key=lambda it: len(session.baseline[it]))
    if component not in session.baseline:
        parser.error(f"--component: give one of {', '.join(session.baseline)}")
    # The wheel on PyPI lacks the prompts that its code reads from this folder.
    if args.prompts or not Path(skillopt.prompts._PROMPTS_DIR, "analyst_error.md").exists():
        ours = Path(__file__).with_name("skillopt_prompts")
        skillopt.prompts._PROMPTS_DIR = str(args.prompts or ours)
    with tempfile.TemporaryDirectory() as folder:
        session.choose(train(session, component, args.batch_size, Path(folder)))


if __name__ == "__main__":
    main()
