"""What every layer of the reader uses: the raw table, the roles of columns, and the wording of refusals."""
