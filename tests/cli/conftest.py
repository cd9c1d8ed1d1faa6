from pathlib import Path

import pytest
from PIL import Image


@pytest.fixture
def save_photo(cli, photo):
    def save_photo(*names):
        for name in names:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(photo).save(name)

    return save_photo
