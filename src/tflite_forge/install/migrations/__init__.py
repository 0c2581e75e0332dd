"""Opening what earlier versions stored in users' projects."""
