"""DPDL's saddle problem, the two engines that solve it, and VERIFY."""
