"""`toolsift compile`: a model folder that serves without a network."""

from pathlib import Path

import click

from toolsift.errors import ModelError


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--model", help="A hub name or a folder, in place of the default model.")
def command(folder: Path, model: str | None) -> None:
    """Write the compiled model to FOLDER, for ToolRouter(model=FOLDER) on a machine with no network."""
    from toolsift.encoders.compiled import CompiledEncoder, save_compiled
    from toolsift.encoders.loading import load_encoder

    if folder.exists() and any(folder.iterdir()):
        raise ModelError(f"{folder} is not empty. Name a new folder.")
    encoder = load_encoder(model)
    if not isinstance(encoder, CompiledEncoder):
        raise ModelError(f"{model} cannot be compiled. BERT, RoBERTa and XLM-R models with plain pooling can.")
    try:
        save_compiled(encoder.manifest, encoder.files, folder.resolve())
    except OSError as error:
        raise ModelError(f"Cannot write {folder}: {error}") from error
    click.echo(f"Wrote {encoder.id} to {folder}.")
