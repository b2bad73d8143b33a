"""Opens a dataset with Minari, and has Minari write its episodes again: DATASET COPY FORMAT."""

import json
import sys
from pathlib import Path

import minari
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

FIELDS = "observations", "actions", "rewards", "terminations", "truncations", "infos"


def main(source, target, data_format):
    dataset = minari.MinariDataset(Path(source, "data"))
    Path(target).mkdir()
    spaces = dataset.observation_space, dataset.action_space
    copy = MinariStorage.new(Path(target, "data"), *spaces, data_format=data_format)
    copy.update_episodes(
        [EpisodeBuffer(**{name: getattr(episode, name) for name in FIELDS}) for episode in dataset]
    )
    print(json.dumps(int(dataset.total_steps)))


if __name__ == "__main__":
    main(*sys.argv[1:])
