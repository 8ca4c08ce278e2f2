"""What the stages share: file formats, shards and the packed encoder. Imports no stage."""
