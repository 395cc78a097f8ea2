from cellblock_seed import template

template.main()
