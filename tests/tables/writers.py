"""Files in each format, written by other libraries than the ones that read them where there is a choice."""

import io
import tarfile
import tempfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import xlsxwriter


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files):
    """A path in place of bytes makes a symbolic link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                member.size = len(content)
            else:
                member.type, member.linkname = tarfile.SYMTYPE, str(content)
            archive.addfile(member, io.BytesIO(content) if member.size else None)
    return buffer.getvalue()


def workbook(**sheets):
    """Each sheet is a list of rows, or cells by their address."""
    book = openpyxl.Workbook()
    for name, cells in sheets.items():
        sheet = book.create_sheet(name)
        for each in cells:
            if isinstance(cells, dict):
                sheet[each] = cells[each]
            else:
                sheet.append(each)
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def xlsxwriter_workbook(rows, *, mode="auto"):
    """A cell may be a formula, a formula and its result, or an array formula and its range."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        book.set_calc_mode(mode)
        sheet = book.add_worksheet()
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                if not isinstance(cell, tuple):
                    sheet.write(row, column, cell)
                elif cell[0].startswith("{"):
                    sheet.write_array_formula(cell[1], cell[0])
                else:
                    sheet.write_formula(row, column, cell[0], None, cell[1])
    return buffer.getvalue()


def write_minari(path, **changed):
    """Two episodes of two steps: episode 2 ends, and episode 10 is cut off."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for number, ends in ((2, True), (10, False)):
            arrays = {
                "observations": [0, 4, 9],
                "actions": [1, 2],
                "rewards": np.array([0.1, 1], np.float32),
                "terminations": [False, ends],
                "truncations": [False, not ends],
                "infos": {"cost": [0, 5, 7], "mask": np.ones((3, 4))},
            } | changed
            for name, values in arrays.items():
                for key, part in values.items() if isinstance(values, dict) else [("", values)]:
                    file[f"episode_{number}/{name}/{key}".rstrip("/")] = part
    return path


def save_with_minari(
    root, layout, space, observations, *, episodes=1, action_space=None, actions=(1, 0), infos=None
):
    """The folder of a dataset whose episodes all take the same two steps, and end."""
    from gymnasium.spaces import Discrete
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    folder = Path(tempfile.mkdtemp(dir=root), "walk-v0")
    folder.mkdir()
    storage = MinariStorage.new(folder / "data", space, action_space or Discrete(2), data_format=layout)
    steps = {"rewards": [0.25, 1], "terminations": [False, True], "truncations": [False, False]}
    episode = EpisodeBuffer(observations=observations, actions=np.array(actions), infos=infos, **steps)
    storage.update_episodes([episode] * episodes)
    return folder
