"""Reading and writing files. Nothing here imports the rest of invkit."""
