"""The files of a revision or a build, which a workspace shows in place of the work tree's."""
