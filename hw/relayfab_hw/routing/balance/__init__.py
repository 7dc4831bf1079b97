"""What the links cost a token: the counting pass, and the terms that `baton` adds."""
