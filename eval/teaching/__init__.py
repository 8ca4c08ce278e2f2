"""Teaching a student with labels that a teacher has put on unlabelled text."""
