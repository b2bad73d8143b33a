from isac_dist.cli import main

main()
