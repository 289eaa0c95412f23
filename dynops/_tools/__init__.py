"""What is built on the other three parts: discovery, programs, models, opcheck, libraries, Keras and the command."""
