"""Problems from the objects of other toolboxes."""
