"""Arguments, progress and messages. Each verb is one library call."""
